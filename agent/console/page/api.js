// Calls to the `holdfast console` process.

/** Local storage belongs to this one port, and lets a link open in a new tab. */
const KEY = "holdfast-key";
const KEPT_MILLISECONDS = 20_000;
/** A call that hangs must not keep later ones from being made. */
const GIVE_UP_MILLISECONDS = 120_000;

export class CallError extends Error {
  /** @param {number} status Zero if nothing answered. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} name @param {object} body @param {AbortSignal} [signal] */
export async function post(name, body, signal, secret = localStorage.getItem(KEY)) {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { authorization: `Bearer ${secret}`, "content-type": "application/json" },
    body: JSON.stringify(body),
    credentials: "omit",
    // With no referrer at all, some browsers also withhold the Origin that the console asks for.
    referrerPolicy: "strict-origin",
    signal,
  }).catch((error) => {
    if (error.name === "TimeoutError") throw new CallError(504, "the vault has not answered for two minutes");
    throw new CallError(0, "the console does not answer");
  });
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({ message: `the console failed with ${response.status}` }));
  throw new CallError(response.status, message);
}

/** Trades a link's code for the run's key. @param {string} code */
export async function signIn(code) {
  localStorage.setItem(KEY, (await (await post("sign-in", {}, undefined, code)).json()).key);
  forgetReplies();
}

/** @param {() => void} action Runs when another tab signs in. */
export function onSignIn(action) {
  addEventListener("storage", (event) => event.key === KEY && action());
}

/**
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Calls[Name][0]} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<Calls[Name][1]>}
 */
export async function call(name, body, signal) {
  return (await post(name, body, signal)).json();
}

/** @type {Map<string, Promise<unknown>>} */
const kept = new Map();

export const forgetReplies = () => kept.clear();

/**
 * Like `call`, but a recent reply will do.
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Calls[Name][0]} body
 */
export function recent(name, body) {
  const key = JSON.stringify([name, body]);
  if (!kept.has(key)) {
    const reply = call(name, body, AbortSignal.timeout(GIVE_UP_MILLISECONDS));
    const forget = () => kept.get(key) === reply && kept.delete(key);
    reply.then(() => setTimeout(forget, KEPT_MILLISECONDS), forget);
    kept.set(key, reply);
  }
  return /** @type {Promise<Calls[Name][1]>} */ (kept.get(key));
}
