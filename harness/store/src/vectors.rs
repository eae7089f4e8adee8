//! Float32 vectors, cut into the upper and the lower halves of their bits.
//!
//! A scan is limited by memory bandwidth. The upper halves alone give each number to within
//! [`ROUGH_ERROR`], which rules out most rows for half the traffic, and nothing is stored twice.

use crate::kernel::{Kernel, UPPER};
use crate::{Error, Result};
use memmap2::MmapMut;

/// An upper half keeps seven bits of the fraction.
pub(crate) const ROUGH_ERROR: f64 = 1.0 / 128.0;

/// Word `i` of a row holds halves of its numbers `i` and `i + words`. The upper halves of all rows
/// come first. Whole rows are padded with a zero to an even length.
pub(crate) struct Vectors {
    memory: MmapMut,
    words: usize,
    capacity: usize,
}

impl Vectors {
    pub fn with_capacity(capacity: usize, dimension: usize) -> Result<Self> {
        let words = dimension.div_ceil(2);
        let memory = MmapMut::map_anon((capacity * words * 2).max(1) * size_of::<u32>())
            .map_err(Error::io("allocate", "the matrix"))?;
        // Faulting in small pages takes a large part of a cold query.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Vectors { memory, words, capacity })
    }

    pub fn blank_row(&self) -> Vec<f32> {
        vec![0.0; 2 * self.words]
    }

    pub fn set(&mut self, position: usize, row: &[f32]) {
        let (upper, lower) = bytemuck::cast_slice_mut::<u8, u32>(&mut self.memory)
            [position * self.words..]
            .split_at_mut(self.capacity * self.words);
        let (front, back) = row.split_at(self.words);
        for ((upper, lower), (front, back)) in
            upper.iter_mut().zip(lower).zip(front.iter().zip(back))
        {
            (*upper, *lower) = exchange(front.to_bits(), back.to_bits());
        }
    }

    pub fn get(&self, position: usize, row: &mut [f32]) {
        let halves = self.halves(position).iter().zip(self.halves(self.capacity + position));
        let (front, back) = bytemuck::cast_slice_mut::<f32, u32>(row).split_at_mut(self.words);
        for ((upper, lower), (front, back)) in halves.zip(front.iter_mut().zip(back)) {
            (*front, *back) = exchange(*upper, *lower);
        }
    }

    pub fn rough_dot(&self, kernel: Kernel, position: usize, row: &[f32]) -> f32 {
        kernel.paired_dot(self.halves(position), row)
    }

    fn halves(&self, index: usize) -> &[u32] {
        &bytemuck::cast_slice(&self.memory)[index * self.words..][..self.words]
    }
}

/// Both upper halves, and both lower halves. Doing it twice restores the words.
fn exchange(first: u32, second: u32) -> (u32, u32) {
    ((first & UPPER) | (second >> 16), (first << 16) | (second & !UPPER))
}
