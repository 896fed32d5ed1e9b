//! This user's privileges, and files for this user alone.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::Once;

use windows_sys::Win32::Foundation::{GENERIC_READ, GENERIC_WRITE, INVALID_HANDLE_VALUE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    AdjustTokenPrivileges, GetTokenInformation, LookupPrivilegeValueW, SE_BACKUP_NAME, SE_CREATE_SYMBOLIC_LINK_NAME,
    SE_PRIVILEGE_ENABLED, SECURITY_ATTRIBUTES, TOKEN_ADJUST_PRIVILEGES, TOKEN_PRIVILEGES, TOKEN_QUERY, TOKEN_USER,
    TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateDirectoryW, CreateFileW, FILE_ATTRIBUTE_NORMAL, FILE_SHARE_DELETE, FILE_SHARE_READ,
    FILE_SHARE_WRITE,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::nt::{Buffer, checked};
use super::paths::terminated;

/// Memory that the system allocated for us.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it came from a call that asks for this, and is no longer in use.
        unsafe { LocalFree(self.0) };
    }
}

fn own_token(access: u32) -> io::Result<OwnedHandle> {
    let mut token = null_mut();
    // SAFETY: the new handle is ours alone.
    unsafe {
        checked(OpenProcessToken(GetCurrentProcess(), access, &mut token)).map(|()| OwnedHandle::from_raw_handle(token))
    }
}

/// An administrator may read every file and make symlinks, but only on asking. For others this does nothing.
pub(super) fn use_privileges() {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| {
        let Ok(token) = own_token(TOKEN_ADJUST_PRIVILEGES) else { return };
        for name in [SE_BACKUP_NAME, SE_CREATE_SYMBOLIC_LINK_NAME] {
            let mut wanted = TOKEN_PRIVILEGES { PrivilegeCount: 1, ..Default::default() };
            wanted.Privileges[0].Attributes = SE_PRIVILEGE_ENABLED;
            // SAFETY: the name ends with a zero, and the record holds the one privilege that it counts.
            unsafe {
                if LookupPrivilegeValueW(null(), name, &mut wanted.Privileges[0].Luid) != 0 {
                    AdjustTokenPrivileges(token.as_raw_handle(), 0, &wanted, 0, null_mut(), null_mut());
                }
            }
        }
    });
}

/// As text, such as `S-1-5-21-…`.
fn own_id() -> io::Result<String> {
    const BYTES: usize = 256;
    let (token, mut user, mut text) = (own_token(TOKEN_QUERY)?, Buffer::<BYTES>::new(), null_mut());
    let user = user.0.as_mut_ptr().cast::<TOKEN_USER>();
    // SAFETY: the buffer is aligned, and holds the record and the longest id. The text ends with a zero.
    unsafe {
        checked(GetTokenInformation(token.as_raw_handle(), TokenUser, user.cast(), BYTES as u32, &mut 0))?;
        checked(ConvertSidToStringSidW((*user).User.Sid, &mut text))?;
        let _text = Local(text.cast());
        Ok(String::from_utf16_lossy(&Vec::from_iter((0..).map(|at| *text.add(at)).take_while(|&unit| unit != 0))))
    }
}

/// Calls `create` with a path, and a DACL that admits this user alone and inherits nothing.
fn privately<T>(path: &Path, create: impl FnOnce(*const u16, &SECURITY_ATTRIBUTES) -> io::Result<T>) -> io::Result<T> {
    let (user, mut descriptor) = (own_id()?, Local(null_mut()));
    let text = terminated(format!("O:{user}D:P(A;OICI;FA;;;{user})").as_ref());
    // SAFETY: the text ends with a zero.
    checked(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor.0,
            null_mut(),
        )
    })?;
    let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
    let security = SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: descriptor.0, bInheritHandle: 0 };
    create(terminated(path).as_ptr(), &security)
}

/// Creates a folder, and any above it, for its owner alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    for folder in Vec::from_iter(path.ancestors().take_while(|folder| !folder.is_dir())).into_iter().rev() {
        // SAFETY: both pointers are valid during the call.
        match privately(folder, |path, security| checked(unsafe { CreateDirectoryW(path, security) })) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.is_dir() => {}
            created => created?,
        }
    }
    Ok(())
}

/// Creates a file for its owner alone. Fails if the name is taken.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    let (access, shared) = (GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE);
    // SAFETY: both pointers are valid during the call, and the new handle is ours alone.
    privately(path, |path, security| unsafe {
        let file = CreateFileW(path, access, shared, security, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, null_mut());
        if file == INVALID_HANDLE_VALUE { Err(io::Error::last_os_error()) } else { Ok(File::from_raw_handle(file)) }
    })
}
