//! Dot products, in the widest SIMD that the processor offers at run time.

use pulp::{Arch, Simd, WithSimd};

/// Squared lengths for which float32 products neither overflow nor lose precision.
const NARROW_SQUARES: std::ops::RangeInclusive<f64> = 1e-24..=1e24;

/// So many products of an 8-bit and a 16-bit number cannot overflow 32 bits.
const WHOLE_RUN: usize = 512;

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

    /// Compiles the loops that are inlined into `work` for this processor.
    #[inline(always)]
    pub fn vectorise<T>(self, work: impl FnOnce() -> T) -> T {
        self.0.dispatch(work)
    }

    /// No number of `row` may be -128.
    #[inline(always)]
    pub fn whole_dot(self, row: &[i8], query: &[i16]) -> i64 {
        let mut sum = 0;
        for (row, query) in row.chunks(WHOLE_RUN).zip(query.chunks(WHOLE_RUN)) {
            sum += i64::from(match self.0 {
                #[cfg(target_arch = "x86_64")]
                Arch::V3(simd) => avx2_dot(simd, row, query),
                _ => plain_dot(row, query),
            });
        }
        sum
    }

    /// The squared length, if float32 serves for this vector.
    pub fn narrow_square(self, vector: &[f32]) -> Option<f64> {
        Some(self.dot(vector, vector).into()).filter(|square| NARROW_SQUARES.contains(square))
    }

    pub fn square(self, vector: &[f32]) -> f64 {
        self.narrow_square(vector).unwrap_or_else(|| wide_dot(vector, vector))
    }

    /// By cosine. Each vector comes with its squared length.
    pub fn distance(
        self,
        (row, square): (&[f32], f64),
        (query, query_square): (&[f32], f64),
    ) -> f32 {
        let is_narrow = NARROW_SQUARES.contains(&square) && NARROW_SQUARES.contains(&query_square);
        let dot = if is_narrow { self.dot(row, query).into() } else { wide_dot(row, query) };
        let cosine = dot / (square * query_square).sqrt();
        if cosine.is_nan() { 1.0 } else { (1.0 - cosine.clamp(-1.0, 1.0)) as f32 }
    }
}

/// For vectors whose products overflow or underflow float32.
fn wide_dot(left: &[f32], right: &[f32]) -> f64 {
    left.iter().zip(right).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum()
}

#[inline(always)]
fn plain_dot(row: &[i8], query: &[i16]) -> i32 {
    let product = |(left, right): (&i8, &i16)| i32::from(*left).wrapping_mul((*right).into());
    row.iter().zip(query).map(product).fold(0, i32::wrapping_add)
}

/// Left to itself, the compiler uses half the width.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn avx2_dot(simd: pulp::x86::V3, row: &[i8], query: &[i16]) -> i32 {
    let ((row, row_tail), (query, query_tail)) = (row.as_chunks::<16>(), query.as_chunks::<16>());
    let mut sums = simd.avx._mm256_setzero_si256();
    for (left, right) in row.iter().zip(query) {
        let widened = simd.avx2._mm256_cvtepi8_epi16(bytemuck::cast(*left));
        sums = simd
            .avx2
            ._mm256_add_epi32(sums, simd.avx2._mm256_madd_epi16(widened, bytemuck::cast(*right)));
    }
    bytemuck::cast::<_, [i32; 8]>(sums)
        .into_iter()
        .fold(plain_dot(row_tail, query_tail), i32::wrapping_add)
}
