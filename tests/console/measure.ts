// Times the page on a folder of 100,000 entries: node --import tsx tests/console/measure.ts

import { readFileSync } from "node:fs";
import { Fleet, launch } from "./support";

const ENTRIES = 100_000;

async function main() {
  const fleet = new Fleet();
  fleet.run("host", "init", "--host", "host");
  for (let index = 1; index <= ENTRIES; index++) fleet.write("host", `many/photo-${index}.jpg`, "");
  fleet.backup("host", "/srv");
  const [server, browser] = await Promise.all([fleet.console("host"), launch()]);
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  page.setDefaultTimeout(300_000);

  /** Linux counts it in hundredths of a second. */
  function serverMilliseconds() {
    const fields = readFileSync(`/proc/${server.pid}/stat`, "utf8").split(") ")[1].split(" ");
    return (Number(fields[11]) + Number(fields[12])) * 10;
  }

  /** From just before the action to the first frame in which the selector matches. */
  async function time(step: string, action: () => Promise<unknown>, selector: string) {
    const [used, start] = [serverMilliseconds(), await page.evaluate(() => performance.now())];
    await action();
    const end = await page.waitForFunction(
      (selector) => document.querySelector(selector) && performance.now(),
      selector,
    );
    const elapsed = Math.round(Number(await end.jsonValue()) - start);
    console.log(`${step}: ${elapsed} ms, and ${serverMilliseconds() - used} ms of the console's CPU`);
  }
  const press = (key: string) => () => page.keyboard.press(key);
  const rowOf = (number: number) => `.row [title="photo-${number}.jpg"]`;

  await page.goto(server.link);
  await page.getByRole("link", { name: "host", exact: true }).click();
  await page.getByRole("link", { name: "Browse files" }).click();
  await page.getByRole("grid").press("ArrowDown");
  await time("Open the folder", press("Enter"), rowOf(1));
  await time("Jump to its end", press("End"), rowOf(ENTRIES));
  console.log(`Rows in the document: ${await page.getByRole("row").count()}`);
  await time("Go up", press("Backspace"), '.row [title="many"]');
  await time("Open it again", press("Enter"), rowOf(1));
  await page.getByRole("button", { name: "Name" }).focus();
  await time("Reverse the order", press("Enter"), rowOf(ENTRIES));
  await page.keyboard.press("f");
  await time("Filter it", () => page.keyboard.insertText("-4242."), rowOf(4242));
  await page.locator("#search input").fill("-77777.");
  await time("Search the snapshot", press("Enter"), ".result");
  console.log(readFileSync(`/proc/${server.pid}/status`, "utf8").match(/VmHWM.*/)?.[0]);
  await browser.close();
  await fleet.remove();
}

main();
