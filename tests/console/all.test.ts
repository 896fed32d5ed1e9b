// Runs the suites in one process, so that they share a browser. Each can also be run alone.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
// It closes the browser at the end of whatever loads it first.
import "./scene";

const folder = join(__dirname, "suites");
for (const file of readdirSync(folder).sort()) describe(file, () => require(join(folder, file)));
