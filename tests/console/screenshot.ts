// Takes docs/reference/console.png, of a month of a generated fleet: node --import tsx tests/console/screenshot.ts

import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { Fleet, launch, missing } from "./support";

/** What each backs up, its size in files, and the day of its last backup. */
const HOSTS: [string, string, number, number][] = [
  ["db-1", "/var/lib/db", 16, 0],
  ["files-1", "/srv/share", 40, 0],
  ["laptop-04", "/home", 12, 0],
  ["laptop-11", "/home", 9, 5],
  ["mail-1", "/var/mail", 20, 0],
  ["web-1", "/srv/www", 6, 0],
];
const DAYS = [28, 23, 18, 13, 9, 5, 3, 1, 0];

const text = (kibibytes: number) =>
  randomBytes(kibibytes * 256)
    .toString("hex")
    .replace(/.{64}/g, "$&$&\n");

async function main() {
  const fleet = new Fleet();
  fleet.hoursAgo = 29 * 24;
  fleet.run("db-1", "init", "--host", "db-1");
  for (const day of DAYS) {
    for (const [index, [host, path, files, lastDay]] of HOSTS.entries()) {
      if (day < lastDay) continue;
      fleet.hoursAgo = day * 24 + 9 - index;
      const added = day === DAYS[0] ? files : day === 13 ? files / 4 : 1;
      for (let file = 0; file < added; file++)
        fleet.write(host, `data/${day}-${file}.log`, text(150 + 20 * (file % 7)));
      if (host === "laptop-04" && day === 0)
        for (const name of readdirSync(fleet.path(host, "data")))
          fleet.write(host, `data/${name}`, randomBytes(200_000));
      fleet.write(host, "state", `${day}`);
      fleet.backup(host, path, ...(host === "mail-1" && day < 4 ? missing("state") : []));
    }
    fleet.hoursAgo = day * 24 + 2;
    fleet.run("db-1", "maintain");
  }
  fleet.run("db-1", "verify", "--deep");

  const [server, browser] = await Promise.all([fleet.console("db-1"), launch()]);
  const page = await browser.newPage({ viewport: { width: 1120, height: 940 } });
  page.setDefaultTimeout(300_000);
  await page.goto(server.link);
  await page.locator("#open-alerts").waitFor();
  await page.screenshot({ path: "docs/reference/console.png" });
  await browser.close();
  await fleet.remove();
}

main();
