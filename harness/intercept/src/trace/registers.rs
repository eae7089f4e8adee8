//! Changes a system call through the registers of its stopped thread.

use super::thread::Thread;

pub type Arguments = [u64; 6];

/// The kernel's codes for a call that a signal has interrupted. A program never sees them.
pub const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;
/// The set that holds the floating-point and vector registers on x86-64, and more than its size.
const NT_X86_XSTATE: libc::c_int = 0x202;
const MAX_VECTOR_BYTES: usize = 32 << 10;

#[derive(Clone, Copy)]
pub struct Registers(libc::user_regs_struct);

/// Returns how many bytes the set has.
fn transfer<T: ?Sized>(
    thread: Thread,
    request: u32,
    set: libc::c_int,
    value: &mut T,
) -> Option<usize> {
    let iov_len = size_of_val(value);
    let mut vector = libc::iovec { iov_base: std::ptr::from_mut(value).cast(), iov_len };
    thread.request(request, set as usize, &raw mut vector as usize).then_some(vector.iov_len)
}

pub fn read(thread: Thread) -> Option<Registers> {
    // SAFETY: the structure holds only integers.
    let mut registers = Registers(unsafe { std::mem::zeroed() });
    transfer(thread, libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS, &mut registers.0)?;
    Some(registers)
}

pub fn write(thread: Thread, mut registers: Registers) -> Option<()> {
    transfer(thread, libc::PTRACE_SETREGSET as _, libc::NT_PRSTATUS, &mut registers.0).map(drop)
}

pub fn edit(thread: Thread, change: impl FnOnce(&mut Registers)) -> Option<()> {
    let mut registers = read(thread)?;
    change(&mut registers);
    write(thread, registers)
}

pub fn read_vector_registers(thread: Thread) -> Option<Vec<u8>> {
    let mut bytes = vec![0; MAX_VECTOR_BYTES];
    let length = transfer(thread, libc::PTRACE_GETREGSET as _, NT_X86_XSTATE, &mut bytes[..])?;
    Some(bytes[..length].into())
}

pub fn write_vector_registers(thread: Thread, bytes: &[u8]) -> Option<()> {
    transfer(thread, libc::PTRACE_SETREGSET as _, NT_X86_XSTATE, &mut bytes.to_vec()[..]).map(drop)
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

    /// Leaves out any call that the thread is in, and has it make this one with that instruction.
    pub fn call_at(&mut self, instruction: u64, number: i64, arguments: Arguments) {
        self.set_arguments(arguments);
        (self.0.orig_rax, self.0.rax, self.0.rip) = (u64::MAX, number as u64, instruction);
    }

    /// Does now what the kernel would do with an interrupted call on the way back to the program.
    pub fn restart_interrupted_call(&mut self) {
        let number = std::mem::replace(&mut self.0.orig_rax, u64::MAX) as i64;
        if number < 0 || !RESTARTS.contains(&(self.0.rax as i64)) {
            return;
        }
        if number == libc::SYS_restart_syscall {
            // Only the kernel knows which call that stands for.
            self.set_result(-i64::from(libc::EINTR));
        } else {
            self.0.rax = number as u64;
            self.0.rip -= 2;
        }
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

    pub fn call_at(&mut self, _: u64, _: i64, _: Arguments) {
        unreachable!("only x86-64 is rewound")
    }

    pub fn restart_interrupted_call(&mut self) {
        unreachable!("only x86-64 is rewound")
    }
}
