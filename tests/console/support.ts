// A scratch vault with many hosts, a running console, and a browser.

import { execFile, execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  linkSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const BINARY = resolve(process.env.HOLDFAST_BINARY ?? "target/debug/holdfast");

export class Fleet {
  /** How many hours ago commands run, and files are written. */
  hoursAgo = 0;

  /** What every command gets in HOLDFAST_VAULT. */
  vault: string | undefined;
  /** More variables for every command. */
  env: Record<string, string | undefined> = {};
  /** Each stops a process that was started, and resolves to its exit code. */
  private readonly stops: (() => Promise<unknown>)[] = [];

  constructor(readonly root = mkdtempSync(join(tmpdir(), "holdfast-console-"))) {
    this.vault = join(root, "vault");
    // Schedules are installed below the scratch folder, and no real scheduler hears of them.
    mkdirSync(join(root, "bin"), { recursive: true });
    const programs = { holdfast: BINARY, systemctl: "/bin/true", loginctl: "/bin/true" };
    for (const [name, target] of Object.entries(programs)) symlinkSync(target, join(root, "bin", name));
  }

  /** Where a host keeps its settings. */
  config(host: string, name = ""): string {
    return join(this.root, "homes", encodeURIComponent(host), "config", name);
  }

  private settings(host: string) {
    const env = {
      PATH: `${join(this.root, "bin")}:${process.env.PATH}`,
      HOME: dirname(this.config(host)),
      HOLDFAST_HOME: dirname(this.config(host)),
      HOLDFAST_VAULT: this.vault,
      HOLDFAST_PASSWORD: "correct horse battery staple",
      AWS_EC2_METADATA_DISABLED: "true",
      NO_FAKE_STAT: "1",
      ...this.env,
    };
    return { env, cwd: this.root };
  }

  /** Runs a command as a host, and returns its output. Exit 3, for an incomplete backup, is no failure. */
  run(host: string, ...args: string[]): string {
    const clock = [
      "faketime",
      "--exclude-monotonic",
      "-f",
      `${this.hoursAgo > 0 ? "-" : "+"}${Math.abs(Math.round(this.hoursAgo * 3600))}`,
    ];
    const [program, ...rest] = [...(this.hoursAgo ? clock : []), BINARY, ...args];
    try {
      return execFileSync(program, rest, { ...this.settings(host), stdio: "pipe" }).toString();
    } catch (error) {
      if (error.status !== 3) throw error;
      return error.stdout.toString();
    }
  }

  json(host: string, ...args: string[]) {
    return JSON.parse(this.run(host, ...args, "--json"));
  }

  /** Without the passphrase, which only the paths take. */
  snapshots(host: string, ...options: string[]) {
    const { env, cwd } = this.settings(host);
    const settings = { env: { ...env, HOLDFAST_PASSWORD: undefined }, cwd };
    return JSON.parse(execFileSync(BINARY, ["snapshots", "--json", ...options], settings).toString());
  }

  /** Runs a line in a shell of the host's, in which only `--vault` leads to the vault. */
  shell(host: string, line: string, input = ""): Promise<{ exit: number; output: string }> {
    const { env, cwd } = this.settings(host);
    const options = { env: { ...env, HOLDFAST_VAULT: join(this.root, "another vault") }, cwd };
    return new Promise((done) => {
      const child = execFile("sh", ["-c", line], options, (_, out, err) =>
        done({ exit: child.exitCode, output: out + err }),
      );
      child.stdin.on("error", () => {}).end(input);
    });
  }

  /** Where a host's file really is. */
  path(host: string, path = ""): string {
    return join(this.root, "disks", encodeURIComponent(host), path);
  }

  write(host: string, path: string, contents: string | Buffer): void {
    const time = Date.now() / 1000 - this.hoursAgo * 3600;
    mkdirSync(dirname(this.path(host, path)), { recursive: true });
    writeFileSync(this.path(host, path), contents);
    utimesSync(this.path(host, path), time, time);
  }

  /** Through tar, so that the snapshot has the paths of a real machine. */
  backup(host: string, as: string, ...forTar: string[]): void {
    this.backUpFolder(host, "", as, undefined, ...forTar);
  }

  /** The same for one folder: as a job, or as a one-off if there is no name. */
  backUpFolder(host: string, folder: string, as: string, name?: string, ...forTar: string[]): void {
    const tar = ["tar", "-C", this.path(host, folder), "-cf", "-", ...forTar, "."];
    const options = [`--host=${host}`, ...(name ? ["--name", name] : []), "--from-tar", "--as", as];
    this.run(host, "backup", ...options, "--stdin-from-command", "--", ...tar);
  }

  /** Options for tar with which the backup misses `name`, which becomes a hard link that leads out of the archive. */
  unreadable(host: string, name: string): string[] {
    linkSync(this.path(host, name), this.path(host, "0-link"));
    return ["-P", "--sort=name", "--transform", "s,^./0-link$,../0-link,RS"];
  }

  /** Gives a host files that compress, or else ones that do not, as ransomware leaves them. */
  fill(host: string, kind: "text" | "noise", bytes = 20_000): void {
    for (const index of [1, 2, 3, 4])
      this.write(host, `file${index}`, kind === "text" ? `${index} `.repeat(bytes / 2) : randomBytes(bytes));
  }

  private start(host: string, args: string[]) {
    const child = spawn(BINARY, args, { ...this.settings(host), stdio: ["pipe", "pipe", "inherit"] });
    const exited = new Promise((done) => child.on("exit", done));
    function stop() {
      child.kill("SIGINT");
      return exited;
    }
    this.stops.push(stop);
    return { child, stop, lines: createInterface({ input: child.stdout })[Symbol.asyncIterator]() };
  }

  /** Serves the folder `vault` on loopback. */
  async serve() {
    const args = ["serve", "vault", "--listen", "127.0.0.1:0", "--state", "state", "--json"];
    const { lines } = this.start("server", args);
    const { url, owner_secret_file } = JSON.parse((await lines.next()).value);
    return { url: url as string, secret: readFileSync(resolve(this.root, owner_secret_file), "utf8").trim() };
  }

  async console(host: string, ...options: string[]) {
    const { child, stop, lines } = this.start(host, ["console", "--quiet", ...options]);
    const link: string = (await lines.next()).value;
    return {
      link,
      pid: child.pid,
      origin: new URL(link).origin,
      async newLink(): Promise<string> {
        child.stdin.write("\n");
        return (await lines.next()).value;
      },
      stop,
    };
  }

  async remove(): Promise<void> {
    for (const stop of this.stops.toReversed()) await stop();
    rmSync(this.root, { recursive: true });
  }
}

/** Has tar name a file outside the archive, which the backup then misses. */
export const missing = (name: string) => ["-P", "--transform", `s,^./${name},../${name},`];

export function launch() {
  const executablePath = process.env.HOLDFAST_CHROMIUM ?? execFileSync("which", ["chromium"]).toString().trim();
  const offline = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
  const onlyLoopback = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--no-first-run", ...offline, ...onlyLoopback] });
}
