//! `restore --delete`: what it erases, and all that it must not.

use holdfast_test_support::{Machine, noise, write};

use super::with_tools;

#[test]
fn a_folder_becomes_exactly_as_it_was_and_a_dry_run_says_how() {
    let script = r#"mkdir -p outside source/{closed,was-folder}; echo safe >outside/file; cd source
        echo 1 | tee edited was-file Readme closed/file was-folder/file >/dev/null; chmod 555 closed; cd ..
        holdfast backup source -q; cp -a source wanted; cd source
        echo 2 >edited; rm -r was-file was-folder; mkdir -p was-file/deep new/deep; ln -s ../outside was-folder
        touch README was-file/deep/file new/deep/file; chmod 555 new/deep; ln -s ../outside link; mkfifo pipe
        chmod 755 closed; touch closed/new; chmod 555 closed; cd ..
        listing source >before; back source --delete --dry-run >planned; listing source | cmp before -
        back source --delete --verify >done; identical wanted source; grep -q safe outside/file
        [ "$(grep ^delete planned | sort)" = "$(grep ^delete done | sort)" ]; cat done; chmod -R u+w source wanted"#;
    Machine::with_vault().sh_as_user(&with_tools(script)).exits(0).says("Deleted 10 paths");
}

#[test]
fn what_the_backup_or_the_restore_leaves_out_is_spared() {
    let script = r#"cd source; mkdir -p .git sub cache marked; echo .env >.gitignore; seq 1000 >large
        echo 'Signature: 8a477f597d28d172789f06886806bc55' >cache/CACHEDIR.TAG
        touch .git/HEAD sub/.env sub/code cache/blob marked/{.skip,data} A.ISO; cd ..
        holdfast backup source -q --exclude .git --ignore-file .gitignore --exclude-caches --exclude-larger-than 1K \
          --exclude-if-present .skip --iexclude '*.iso'
        cd source; touch A.ISO marked/data; rm .gitignore cache/CACHEDIR.TAG marked/.skip; mkdir -p new/.git fresh; echo key >fresh/.gitignore
        touch large cache/blob .git/index .env sub/.env new/.git/HEAD new/file fresh/key sub/junk sub/junk.tmp notes.mine; cd ..
        left() { (cd source; find . -type f | cut -c3- | LC_ALL=C sort | xargs); }
        holdfast restore "latest:$PWD/source/sub" -t source/sub -q --delete --include code --include '!junk'; left
        back source --delete --exclude '*.mine' -q; left
        back source --delete --delete-excluded -q; left"#;
    let printed = Machine::with_vault().sh(&with_tools(script)).exits(0).stdout;
    let [included, spared, exact] = Vec::from_iter(printed.lines())[..] else { panic!("{printed}") };
    assert!(included.ends_with("sub/.env sub/code sub/junk sub/junk.tmp"), "{included}");
    let expected = ".env .git/HEAD .git/index .gitignore A.ISO cache/CACHEDIR.TAG cache/blob fresh/.gitignore \
                    fresh/key large marked/.skip marked/data new/.git/HEAD notes.mine sub/.env sub/code";
    assert_eq!([spared, exact], [expected, ".gitignore cache/CACHEDIR.TAG marked/.skip sub/code"]);
}

#[test]
fn vaults_mounts_and_what_lies_beside_the_sources_are_spared() {
    let script = r#"mkdir -p source/stored elsewhere; touch source/file elsewhere/file; holdfast backup source -q
        mv vault home source; cp -a source/vault source/second; export HOLDFAST_HOME=$PWD/source/home
        mkdir -p source/new/disk; mount -t tmpfs none source/new/disk; mount --bind elsewhere source/stored
        touch source/{junk,new/junk,new/disk/file}; listing source/second >before
        HOME=/nowhere holdfast restore "latest:$PWD" --vault source/vault -t . --delete --delete-excluded
        listing source/second | cmp before -; ls elsewhere/file source/new/disk/file source/vault/config source/home/config
        exits 2 ls source/junk; exits 2 ls source/new/junk"#;
    let ran = Machine::with_vault().sh_with_mounts(&with_tools(script)).exits(0);
    ran.says("Deleted 2 paths").says("stored/: it is another mount").says("second/: it is a vault");
}

#[test]
fn what_a_backup_could_not_read_is_spared() {
    let script = r#"mkdir source/closed; touch source/{file,secret,closed/file}; chmod 0 source/secret source/closed
        exits 3 holdfast backup source -q; chmod 700 source/secret source/closed; touch source/junk
        back source --delete --delete-excluded; chmod 700 source/closed; ls source/secret source/closed/file
        for number in $(seq 100); do install -m 0 /dev/null "source/$(printf %0200d $number)"; done
        exits 3 holdfast backup source -q 2>/dev/null; exits 1 back source --delete --delete-excluded --force"#;
    let ran = Machine::with_vault().sh_as_user(&with_tools(script)).exits(0);
    ran.says("Deleted 1 path ").says("secret: the backup could not read it").says("choose a complete snapshot");
}

#[test]
fn a_target_that_looks_like_a_mistake_is_refused_before_anything_is_written() {
    let script = r#"echo 1 >source/file; holdfast backup source -q; mkdir other; echo 2 | tee other/{file,a,b} >/dev/null
        exits 1 back other --delete; HOME=$PWD/other exits 1 back other --delete --force
        touch source/new; HOME=$PWD/source exits 1 back source --delete; ls source/new
        exits 1 holdfast restore "latest:$PWD/source/file" -t other --delete --force
        [ "$(cat other/* | xargs)" = '2 2 2' ]; back other --delete --force; [ "$(cat other/*)" = 1 ]
        tar -cf all.tar -C other .; holdfast backup -q --from-tar all.tar --as "$PWD/source"
        exits 1 back source --delete --dry-run"#;
    let ran = Machine::with_vault().sh(&with_tools(script)).exits(0);
    let ran =
        ran.says("may be the wrong folder").says("check --target").says("your home folder").says("is not a folder");
    ran.says("would be refused: the snapshot does not record what its backup left out");
}

#[test]
fn nothing_is_deleted_if_the_restore_is_not_complete() {
    let machine = Machine::with_vault();
    write(machine.path("source/file"), noise(1, 200_000));
    machine.backup();
    machine.damage_contents();
    let script = "rm source/file; mkdir source/file; touch source/junk source/file/work
        exits 3 back source --delete; ls source/junk source/file/work";
    machine.sh(&with_tools(script)).exits(0).says("nothing was deleted");
}
