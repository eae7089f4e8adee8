//! The dot product, in the widest SIMD that the processor offers at run time.

use pulp::{Arch, Simd, WithSimd};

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

#[derive(Clone, Copy)]
pub(crate) struct Kernel(Arch);

impl Kernel {
    pub fn detect() -> Self {
        Kernel(Arch::new())
    }

    pub fn dot(self, left: &[f32], right: &[f32]) -> f32 {
        self.0.dispatch(Dot(left, right))
    }
}

/// For vectors whose products overflow or underflow float32.
pub(crate) fn wide_dot(left: &[f32], right: &[f32]) -> f64 {
    left.iter().zip(right).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum()
}
