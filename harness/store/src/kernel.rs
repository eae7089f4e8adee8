//! Dot products, in the widest SIMD that the processor offers at run time.

use pulp::{Arch, Simd, WithSimd};

/// The upper half of a float32's bits.
pub(crate) const UPPER: u32 = 0xffff_0000;

struct Dot<'a>(&'a [f32], &'a [f32]);

impl WithSimd for Dot<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let (left, left_tail) = S::as_simd_f32s(self.0);
        let (right, right_tail) = S::as_simd_f32s(self.1);
        let (left_fours, left_rest) = left.as_chunks::<4>();
        let (right_fours, right_rest) = right.as_chunks::<4>();
        // Four sums hide the latency of each multiply-add.
        let mut sums = [simd.splat_f32s(0.0); 4];
        for (left, right) in left_fours.iter().zip(right_fours) {
            for lane in 0..4 {
                sums[lane] = simd.mul_add_e_f32s(left[lane], right[lane], sums[lane]);
            }
        }
        for (left, right) in left_rest.iter().zip(right_rest) {
            sums[0] = simd.mul_add_e_f32s(*left, *right, sums[0]);
        }
        let sum = simd.add_f32s(simd.add_f32s(sums[0], sums[1]), simd.add_f32s(sums[2], sums[3]));
        let tail: f32 = left_tail.iter().zip(right_tail).map(|(a, b)| a * b).sum();
        simd.reduce_sum_f32s(sum) + tail
    }
}

struct PairedDot<'a>(&'a [u32], &'a [f32]);

impl WithSimd for PairedDot<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let (front, back) = self.1.split_at(self.0.len());
        let (pairs, pairs_tail) = S::as_simd_u32s(self.0);
        let (front, front_tail) = S::as_simd_f32s(front);
        let (back, back_tail) = S::as_simd_f32s(back);
        let mut sums = [simd.splat_f32s(0.0); 2];
        for (pair, (front, back)) in pairs.iter().zip(front.iter().zip(back)) {
            let first = simd.and_u32s(*pair, simd.splat_u32s(UPPER));
            let second = simd.wrapping_dyn_shl_u32s(*pair, simd.splat_u32s(16));
            sums[0] = simd.mul_add_e_f32s(simd.transmute_f32s_u32s(first), *front, sums[0]);
            sums[1] = simd.mul_add_e_f32s(simd.transmute_f32s_u32s(second), *back, sums[1]);
        }
        let product = |(pair, (front, back)): (&u32, (&f32, &f32))| {
            f32::from_bits(pair & UPPER) * front + f32::from_bits(pair << 16) * back
        };
        let tail: f32 = pairs_tail.iter().zip(front_tail.iter().zip(back_tail)).map(product).sum();
        simd.reduce_sum_f32s(simd.add_f32s(sums[0], sums[1])) + tail
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Kernel(Arch);

impl Kernel {
    pub fn detect() -> Self {
        Kernel(Arch::new())
    }

    pub fn dot(self, left: &[f32], right: &[f32]) -> f32 {
        self.0.dispatch(Dot(left, right))
    }

    /// Each word holds the upper halves of a number from the front of a row and one from its back.
    pub fn paired_dot(self, pairs: &[u32], right: &[f32]) -> f32 {
        self.0.dispatch(PairedDot(pairs, right))
    }
}

/// For vectors whose products overflow or underflow float32.
pub(crate) fn wide_dot(left: &[f32], right: &[f32]) -> f64 {
    left.iter().zip(right).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum()
}
