// A scratch vault with many hosts, a running console, and a browser.

import { execFileSync, spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const BINARY = resolve(process.env.HOLDFAST_BINARY ?? "target/debug/holdfast");

export class Fleet {
  /** How many hours ago commands run, and files are written. */
  hoursAgo = 0;

  constructor(readonly root = mkdtempSync(join(tmpdir(), "holdfast-console-"))) {}

  private settings(host: string) {
    const env = {
      PATH: process.env.PATH,
      HOLDFAST_HOME: join(this.root, "homes", encodeURIComponent(host)),
      HOLDFAST_VAULT: join(this.root, "vault"),
      HOLDFAST_PASSWORD: "correct horse battery staple",
      AWS_EC2_METADATA_DISABLED: "true",
      NO_FAKE_STAT: "1",
    };
    return { env, cwd: this.root };
  }

  /** Runs a command as a host, and returns its output. Exit 3, for an incomplete backup, is no failure. */
  run(host: string, ...args: string[]): string {
    const clock = ["--exclude-monotonic", "-f", `-${Math.round(this.hoursAgo * 3600)}`];
    try {
      return execFileSync("faketime", [...clock, BINARY, ...args], {
        ...this.settings(host),
        stdio: "pipe",
      }).toString();
    } catch (error) {
      if (error.status !== 3) throw error;
      return error.stdout.toString();
    }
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

  /** Through tar, so that the snapshot has the paths of a real machine. `extra` goes to tar. */
  backup(host: string, as: string, ...extra: string[]): void {
    const tar = ["tar", "-C", this.path(host), "-cf", "-", ...extra, "."];
    this.run(host, "backup", "--host", host, "--from-tar", "--as", as, "--stdin-from-command", "--", ...tar);
  }

  async console(host: string) {
    const child = spawn(BINARY, ["console", "--quiet"], { ...this.settings(host), stdio: ["pipe", "pipe", "inherit"] });
    const exited = new Promise((done) => child.on("exit", done));
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const link: string = (await lines.next()).value;
    return {
      link,
      pid: child.pid,
      origin: new URL(link).origin,
      async newLink(): Promise<string> {
        child.stdin.write("\n");
        return (await lines.next()).value;
      },
      /** Resolves to the exit code. */
      stop() {
        child.kill("SIGINT");
        return exited;
      },
    };
  }

  remove(): void {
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
