//! Changes a system call through the registers of its stopped thread.

use super::thread::Thread;

pub type Arguments = [u64; 6];

pub struct Registers(libc::user_regs_struct);

fn transfer<T>(thread: Thread, request: u32, set: libc::c_int, value: &mut T) -> Option<()> {
    let mut vector =
        libc::iovec { iov_base: std::ptr::from_mut(value).cast(), iov_len: size_of::<T>() };
    thread.request(request, set as usize, &raw mut vector as usize).then_some(())
}

pub fn edit(thread: Thread, change: impl FnOnce(&mut Registers)) -> Option<()> {
    // SAFETY: the structure holds only integers.
    let mut registers = Registers(unsafe { std::mem::zeroed() });
    transfer(thread, libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS, &mut registers.0)?;
    change(&mut registers);
    transfer(thread, libc::PTRACE_SETREGSET as _, libc::NT_PRSTATUS, &mut registers.0)
}

/// At a call's entry: leaves it out, and has it return `result`.
pub fn skip(thread: Thread, result: i64) {
    renumber(thread, -1, |registers| registers.set_result(result));
}

/// At a call's entry: makes this other call in its place.
pub fn substitute(thread: Thread, number: i64, arguments: Arguments) {
    renumber(thread, number, |registers| registers.set_arguments(arguments));
}

fn renumber(thread: Thread, number: i64, change: impl FnOnce(&mut Registers)) {
    #[cfg(target_arch = "aarch64")]
    {
        const NT_ARM_SYSTEM_CALL: libc::c_int = 0x404;
        transfer(thread, libc::PTRACE_SETREGSET as _, NT_ARM_SYSTEM_CALL, &mut (number as i32));
    }
    edit(thread, |registers| {
        #[cfg(target_arch = "x86_64")]
        {
            registers.0.orig_rax = number as u64;
        }
        change(registers);
    });
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub fn set_arguments(&mut self, arguments: Arguments) {
        let all = &mut self.0;
        [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9] = arguments;
    }

    /// Comes after `set_arguments`, which on some machines shares its register.
    pub fn set_result(&mut self, result: i64) {
        self.0.rax = result as u64;
    }

    /// At a call's exit: steps back over the instruction, so that the thread makes it again.
    pub fn repeat(&mut self, number: i64, arguments: Arguments) {
        self.set_arguments(arguments);
        self.0.rax = number as u64;
        self.0.rip -= 2;
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub fn set_arguments(&mut self, arguments: Arguments) {
        self.0.regs[..6].copy_from_slice(&arguments);
    }

    pub fn set_result(&mut self, result: i64) {
        self.0.regs[0] = result as u64;
    }

    pub fn repeat(&mut self, number: i64, arguments: Arguments) {
        self.set_arguments(arguments);
        self.0.regs[8] = number as u64;
        self.0.pc -= 4;
    }
}
