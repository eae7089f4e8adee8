//! Each vector's direction in eight bits a number, with a proven bound on the error.
//!
//! A scan is limited by memory bandwidth, and these codes rule out nearly every row. For a unit row
//! `u = s c + e` and a unit query `v = t d + f`, the cosine is `s t (c . d) + s c . f + e . v`. By
//! Cauchy-Schwarz the last two terms are together at most `(1 + |e|) |f| + |e|`.

use crate::kernel::Kernel;
use crate::{Error, Result};
use memmap2::MmapMut;

/// Adding it to a smaller number rounds that to a whole one, and leaves it in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// `s` and `|e|`, or `t` and `|f|`.
#[derive(Clone, Copy)]
struct Fit {
    scale: f32,
    error: f32,
}

pub(crate) struct Codes {
    kernel: Kernel,
    width: usize,
    memory: MmapMut,
    fits: Vec<Fit>,
    residue: Vec<f32>,
}

pub(crate) struct Query {
    codes: Vec<i16>,
    fit: Fit,
}

/// Writes multiples of one step, of which the largest is `limit`. `residue` is scratch space.
#[inline(always)]
fn encode<T>(
    kernel: Kernel,
    vector: &[f32],
    limit: f32,
    codes: &mut [T],
    narrow: impl Fn(u32) -> T,
    residue: &mut [f32],
) -> Fit {
    let Some(square) = kernel.narrow_square(vector) else {
        return Fit { scale: 0.0, error: f32::INFINITY };
    };
    let factor = kernel.vectorise(
        #[inline(always)]
        || {
            let largest =
                vector.iter().fold(0, |largest, number| number.abs().to_bits().max(largest));
            let factor = limit / f32::from_bits(largest);
            for ((number, code), rest) in vector.iter().zip(codes).zip(&mut *residue) {
                let (scaled, rounded) = (number * factor, number * factor + ROUNDER);
                (*code, *rest) = (narrow(rounded.to_bits()), scaled - (rounded - ROUNDER));
            }
            factor
        },
    );
    let scale = 1.0 / (f64::from(factor) * square.sqrt());
    Fit {
        scale: scale as f32,
        error: (f64::from(kernel.dot(residue, residue)).sqrt() * scale) as f32,
    }
}

impl Codes {
    pub fn with_capacity(kernel: Kernel, capacity: usize, width: usize) -> Result<Self> {
        let memory = MmapMut::map_anon((capacity * width).max(1))
            .map_err(Error::io("allocate", "the matrix"))?;
        // Faulting in small pages takes a large part of a cold query.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Codes {
            kernel,
            width,
            memory,
            fits: Vec::with_capacity(capacity),
            residue: vec![0.0; width],
        })
    }

    pub fn push(&mut self, row: &[f32]) {
        let codes = &mut self.memory[self.fits.len() * self.width..][..self.width];
        self.fits.push(encode(
            self.kernel,
            row,
            i8::MAX.into(),
            codes,
            |bits| bits as u8,
            &mut self.residue,
        ));
    }

    pub fn query(&self, vector: &[f32]) -> Query {
        let (mut codes, mut residue) = (vec![0; self.width], vec![0.0; self.width]);
        let fit = encode(
            self.kernel,
            vector,
            i16::MAX.into(),
            &mut codes,
            |bits| bits as i16,
            &mut residue,
        );
        Query { codes, fit }
    }

    /// Shows `visit` each position, with the least and the most that its distance can be.
    pub fn bound_each(
        &self,
        positions: impl Iterator<Item = usize>,
        query: &Query,
        mut visit: impl FnMut(usize, f32, f32),
    ) {
        // For every rounding on the way here, and for those of the exact distance.
        let rounding = (4 * self.width + 32) as f32 * f32::EPSILON;
        let memory: &[i8] = bytemuck::cast_slice(&self.memory);
        self.kernel.vectorise(
            #[inline(always)]
            || {
                for position in positions {
                    let Fit { scale, error } = self.fits[position];
                    let dot = self
                        .kernel
                        .whole_dot(&memory[position * self.width..][..self.width], &query.codes);
                    let estimate = 1.0 - dot as f32 * scale * query.fit.scale;
                    let doubt = (1.0 + error) * (query.fit.error + rounding) + error;
                    visit(position, estimate - doubt, estimate + doubt);
                }
            },
        );
    }
}
