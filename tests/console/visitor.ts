// Someone who uses the console's page, in a browser whose clock can be put forward.

import type { Browser, Page } from "playwright-core";

export type Command = { where: string; line: string };

export class Visitor {
  private constructor(
    readonly page: Page,
    readonly origin: string,
    /** Uncaught errors, breaches of the page's policy, and requests to anyone else. */
    readonly faults: string[],
  ) {}

  static async signIn(browser: Browser, link: string): Promise<Visitor> {
    const { origin } = new URL(link);
    const faults: string[] = [];
    const context = await browser.newContext({ viewport: { width: 1280, height: 640 }, reducedMotion: "reduce" });
    context.setDefaultTimeout(60_000);
    context.on("weberror", (error) => faults.push(error.error().message));
    context.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    context.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
    await context.clock.install();
    const visitor = new Visitor(await context.newPage(), origin, faults);
    await visitor.page.goto(link);
    await visitor.page.locator("main h1").waitFor();
    return visitor;
  }

  /** Loads the page anew, so that it remembers no reply. */
  async open(address = "#/"): Promise<void> {
    await this.page.evaluate((address) => history.replaceState(null, "", address), address);
    await this.page.reload();
    await this.page.locator("main :is(h1, h2)").first().waitFor();
  }

  sees(text: string | RegExp): Promise<void> {
    return this.page.getByText(text).filter({ visible: true }).first().waitFor();
  }

  /** Returns once the page that it leads to is there. */
  async follow(name: string | RegExp): Promise<void> {
    const top = await this.page.locator("main > *").first().elementHandle();
    await this.page.getByRole("link", { name, exact: true }).first().click();
    await this.page.waitForFunction(
      (top) => !top.isConnected && !document.querySelector("main > .state .spinner"),
      top,
    );
  }

  /** In the dialog, if one is open. */
  async press(name: string | RegExp): Promise<void> {
    const scope = this.page.locator("body:not(:has(dialog)), dialog");
    await scope.getByRole("button", { name, exact: true }).first().click();
  }

  /** Opens an action's dialog, and returns what it says. */
  async ask(name: string | RegExp): Promise<string> {
    await this.press(name);
    return this.page.getByRole("dialog").innerText();
  }

  leaveAlone(seconds: number): Promise<void> {
    return this.page.clock.fastForward(seconds * 1000);
  }

  /** As they are on the screen. */
  async commands(): Promise<Command[]> {
    const texts = await this.page.locator(".command :is(small, code)").allInnerTexts();
    return texts.flatMap((where, index) => (index % 2 ? [] : { where, line: texts[index + 1] }));
  }

  /** The parts of the page that say that all is well. */
  greenParts(): Promise<number> {
    return this.page.locator("main :is(.verdict.good, .badge.good, .all-clear)").filter({ visible: true }).count();
  }
}
