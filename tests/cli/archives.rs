//! Tar archives taken in as trees.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::support::{Machine, assert_same, files_in, noise, write};

const TAKE_IN: &str = "holdfast backup --as $PWD/source --from-tar";
const ATTRIBUTES: &str = "getfattr -d -m - -e hex plain shared";

/// Runs Python with `add(name, data, **fields)`, which writes a member to `made.tar`.
fn craft(machine: &Machine, members: &str) {
    let start = "import io, tarfile
archive = tarfile.open('made.tar', 'w')
def add(name, data=b'', **fields):
    member = tarfile.TarInfo(name)
    member.size = len(data)
    for field in fields: setattr(member, field, fields[field])
    archive.addfile(member, io.BytesIO(data))";
    write(machine.path("craft.py"), format!("{start}\n{members}\narchive.close()"));
    machine.sh("python3 craft.py").exits(0);
}

fn fill(machine: &Machine) {
    write(machine.path(format!("source/{0}/{0}\n", "long ".repeat(40))), "deep");
    write(machine.path("source/large"), noise(1, 1_500_000));
    let sparse = fs::File::create(machine.path("source/sparse")).unwrap();
    (1..40).for_each(|number| sparse.write_all_at(b"data", number << 17).unwrap());
    sparse.set_len(8 << 20).unwrap();
    let script = "cd source; mkdir shared; echo text >plain; echo >$(printf '\\377'); : >empty; mkfifo fifo
        ln large shared/linked; ln -s $(printf %0200d 7) symlink; chmod 2750 shared
        [ $(id -u) != 0 ] || { mknod device c 1 3; chown 3000000:7 empty; }
        setfattr -n user.a=b -v 0x000aff0a plain; setfacl -m u:daemon:r,g:4242:w plain; setfacl -d -m u:4242:rx shared
        touch -d '1960-01-01 00:00:00.25' plain";
    machine.sh(script).exits(0);
}

#[test]
fn every_form_of_archive_comes_back_exactly() {
    let machine = Machine::with_vault();
    fill(&machine);
    let attributes = machine.sh(&format!("cd source; {ATTRIBUTES}")).exits(0).says("posix_acl_default").stdout;
    let pax = "tar --format=pax --acls --xattrs --xattrs-exclude='system.*' --sparse --sparse-version";
    for tar in [&format!("{pax}=1.0"), &format!("{pax}=0.1"), &format!("{pax}=0.0"), "tar --format=gnu --sparse"] {
        let is_pax = tar.contains("pax");
        if !is_pax {
            machine.sh("find source -exec touch -h -d '1969-07-20 20:17' {} +").exits(0);
        }
        machine.sh(&format!("rm -rf target; {TAKE_IN} --stdin-from-command -- {tar} -C source -cf - .")).exits(0);
        machine.restore("latest", "target").exits(0);
        assert_same(&machine.path("source"), &machine.path("target"));
        let stat = |name: &str| fs::metadata(machine.path("target").join(name)).unwrap();
        assert!(stat("large").ino() == stat("shared/linked").ino() && stat("sparse").blocks() < 2048, "{tar}");
        assert!(!is_pax || machine.sh(&format!("cd target; {ATTRIBUTES}")).exits(0).stdout == attributes, "{tar}");
    }
}

#[test]
fn members_may_come_in_any_order_twice_or_without_their_folders() {
    let machine = Machine::with_vault();
    let members = "add('z/y/x', b'deep')
add('/b', b'first')
add('z.a', b'between')
add('old', type=tarfile.LNKTYPE, linkname='/b')
add('./b', b'second')
add('a', type=tarfile.LNKTYPE, linkname='b')
add('z', type=tarfile.DIRTYPE, mode=0o710)
add('skip/in/secret', b'secret')";
    craft(&machine, members);
    let summary = machine.sh(&format!("cat made.tar | {TAKE_IN} --json --exclude skip/")).exits(0).json();
    assert_eq!([&summary["files"], &summary["bytes"], &summary["excluded"]], [5, 28, 1]);
    machine.restore("latest", "target").exits(0);
    let shown = machine.sh("cd target; grep -r . | sort; stat -c %h a old; stat -c %a z z/y").exits(0).stdout;
    assert_eq!(shown, "a:second\nb:second\nold:first\nz.a:between\nz/y/x:deep\n2\n1\n710\n755\n");
}

#[test]
fn members_that_cannot_be_placed_are_named() {
    let machine = Machine::with_vault();
    let members = "add('../up', b'x')
add('nul', b'x', pax_headers={'path': 'a\\0b'})
add('link', type=tarfile.SYMTYPE, linkname='elsewhere')
add('link/behind', b'x')
add('orphan', type=tarfile.LNKTYPE, linkname='absent')
add('odd', b'x', type=b'Q')
add('fine', b'x', pax_headers={'SCHILY.acl.access': 'user::rw-,user:no-such-user:r--'})";
    craft(&machine, members);
    let ran = machine.sh(&format!("{TAKE_IN} made.tar")).exits(3).says("6 paths missed");
    ran.says("../up").says("link/behind: it lies behind").says("orphan: it is a hard link").says("no user no-such");
    machine.restore("latest", "target");
    assert_eq!(files_in(&machine.path("target")), ["target/fine", "target/link"].map(|name| machine.path(name)));
}

#[test]
fn an_archive_that_is_cut_short_or_damaged_gives_no_snapshot() {
    let machine = Machine::with_vault();
    craft(&machine, "add('a', b'x' * 600)\nadd('b' * 200, b'y')");
    // In a header, in data, in padding, between members, after an extension, and before the end marker.
    for length in [512, 700, 1200, 1536, 1600, 2560, 3584] {
        machine.sh(&format!("head -c {length} made.tar | {TAKE_IN}")).exits(1).says("cut short");
    }
    machine.sh(&format!("sed s/PaxHeader/Damaged../ made.tar | {TAKE_IN}")).exits(1).says("damaged at byte 1536");
    machine.sh(&format!("gzip <made.tar | {TAKE_IN}")).exits(1).says("compressed");
    machine.sh(&format!("tar -cf - -T /dev/null | {TAKE_IN}")).exits(1).says("is empty");
    machine.sh(&format!("{TAKE_IN} --stdin-from-command -- sh -c 'cat made.tar; exit 255'")).exits(1).says("255");
    craft(&machine, "add('a', b'xy', pax_headers={'GNU.sparse.size': '9', 'GNU.sparse.map': '5,1,2,1'})");
    machine.sh(&format!("{TAKE_IN} made.tar")).exits(1).says("sparse file is malformed");
    assert_eq!(machine.snapshot_count(), 0);
}
