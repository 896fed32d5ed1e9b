//! What Linux says of how busy the machine is, and of where its power comes from.

use std::fs;
use std::path::Path;
use std::time::Duration;

use nix::libc::{RUSAGE_SELF, getrusage, rusage, timeval};

use crate::platform::Usage;

/// The unit of the times in /proc/stat.
const TICK_MS: u64 = 10;

#[allow(unsafe_code)]
pub fn own_usage() -> Option<Usage> {
    // SAFETY: the structure has only integers, for which zeros are valid.
    let mut usage: rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the call fills in the structure, and keeps no pointer to it.
    let result = unsafe { getrusage(RUSAGE_SELF, &mut usage) };
    let time = |time: timeval| Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64);
    let cpu = time(usage.ru_utime) + time(usage.ru_stime);
    (result == 0).then_some(Usage { cpu, blocks_read: usage.ru_inblock as u64 })
}

/// The time that all cores together have had nothing to do but wait.
pub fn idle_time() -> Option<Duration> {
    const IDLE: usize = 4;
    const WAITING_FOR_A_DISK: usize = 5;
    let times = fs::read_to_string("/proc/stat").ok()?;
    let ticks = |at: usize| times.split_ascii_whitespace().nth(at)?.parse::<u64>().ok();
    Some(Duration::from_millis((ticks(IDLE)? + ticks(WAITING_FOR_A_DISK)?) * TICK_MS))
}

pub fn is_on_battery() -> bool {
    has_draining_battery(Path::new("/sys/class/power_supply"))
}

fn has_draining_battery(supplies: &Path) -> bool {
    fs::read_dir(supplies).into_iter().flatten().flatten().any(|supply| {
        let says = |name, value| fs::read_to_string(supply.path().join(name)).is_ok_and(|text| text.trim() == value);
        // A mouse's battery has the scope of a device.
        says("status", "Discharging") && !says("scope", "Device")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_draining_battery_of_the_machine_itself_counts() {
        let supplies = tempfile::tempdir().unwrap();
        let after = |supply: &str, name: &str, value: &str| {
            fs::create_dir_all(supplies.path().join(supply)).unwrap();
            fs::write(supplies.path().join(supply).join(name), format!("{value}\n")).unwrap();
            has_draining_battery(supplies.path())
        };
        assert!(!after("mouse", "scope", "Device") && !after("mouse", "status", "Discharging"));
        assert!(!after("BAT0", "status", "Charging"));
        assert!(after("BAT0", "status", "Discharging"));
        assert!(!has_draining_battery(&supplies.path().join("absent")));
    }

    #[test]
    fn the_system_tells_its_times() {
        assert!(own_usage().is_some() && idle_time().is_some());
    }
}
