// Debian's Firefox, driven over WebDriver BiDi, and kept from asking any host but this one.

import { execFileSync } from "node:child_process";
// Later releases send a command that Firefox ESR does not know, and so cannot open a page in it.
import { firefox } from "playwright-for-firefox";

/** Playwright's own profile turns off updates, Safe Browsing and most reports. */
const OFFLINE = {
  "network.dns.disabled": true,
  "network.trr.mode": 5,
  "network.proxy.type": 0,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "toolkit.telemetry.enabled": false,
  "toolkit.telemetry.unified": false,
  "datareporting.healthreport.uploadEnabled": false,
  "app.normandy.enabled": false,
  "app.update.enabled": false,
  "extensions.systemAddon.update.enabled": false,
  "browser.region.network.url": "",
  "browser.region.update.enabled": false,
  "dom.push.connection.enabled": false,
  "services.settings.server": "data:,#remote-settings-dummy/v1",
};

export function launchFirefox() {
  const executablePath = process.env.HOLDFAST_FIREFOX ?? execFileSync("which", ["firefox-esr"]).toString().trim();
  // Without this, a release of Firefox ignores the setting of its settings server.
  const env = { ...process.env, MOZ_REMOTE_SETTINGS_DEVTOOLS: "1" };
  return firefox.launch({ channel: "moz-firefox", executablePath, env, firefoxUserPrefs: OFFLINE });
}
