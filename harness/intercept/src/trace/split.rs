//! Gives an inside to a copy that is made in one system call.
//!
//! The kernel copies page by page, so such a copy tears in reality. The tracer makes the call
//! several times with shorter lengths, each a pause point, and the caller sees one whole result.

use super::calls::Transfer;
use super::registers::Arguments;

const KERNEL_PAGE: u64 = 4096;
const PIECES: u64 = 4;
const WAL_FRAME_HEADER: u64 = 24;

#[derive(Clone, Copy)]
pub struct Split {
    transfer: Transfer,
    piece: u64,
    /// The lesser of the length asked for and the file's size. The last piece takes all the rest.
    span: u64,
    pub done: u64,
}

impl Split {
    /// `None` if the call stays whole, as one of SQLite's own reads of a page or a frame does.
    pub fn of(transfer: Transfer, length: u64, file_size: u64, page_size: u64) -> Option<Split> {
        let span = length.min(file_size);
        let piece = span.div_ceil(PIECES).next_multiple_of(KERNEL_PAGE);
        let whole = length <= page_size + WAL_FRAME_HEADER || span <= piece;
        (!whole).then_some(Split { transfer, piece, span, done: 0 })
    }

    fn is_last(&self) -> bool {
        self.done + self.piece >= self.span
    }

    pub fn next_piece(&self, mut arguments: Arguments) -> Arguments {
        for cursor in self.transfer.cursors {
            arguments[*cursor] = arguments[*cursor].wrapping_add(self.done);
        }
        let length = &mut arguments[self.transfer.length];
        *length = if self.is_last() { *length - self.done } else { self.piece };
        arguments
    }

    /// Takes a piece's result. Returns the whole call's, unless there is more to do.
    pub fn advance(&mut self, result: i64) -> Option<i64> {
        let Ok(moved) = u64::try_from(result) else {
            return Some(if self.done > 0 { self.done as i64 } else { result });
        };
        let finished = self.is_last() || moved < self.piece;
        self.done += moved;
        finished.then_some(self.done as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PREAD: Transfer = Transfer { source: 0, destination: None, length: 2, cursors: &[1, 3] };

    #[test]
    fn a_page_a_frame_and_a_small_file_stay_whole() {
        for (length, size, page) in
            [(4096, 1 << 20, 4096), (65560, 1 << 20, 65536), (1 << 30, 100, 512)]
        {
            assert!(Split::of(PREAD, length, size, page).is_none());
        }
    }

    #[test]
    fn the_pieces_cover_the_request_and_add_up() {
        let mut split = Split::of(PREAD, 50_000, 12_288, 4096).unwrap();
        let asked = [3, 1000, 50_000, 0, 0, 0];
        assert_eq!(split.next_piece(asked), [3, 1000, 4096, 0, 0, 0]);
        assert_eq!((split.advance(4096), split.advance(4096)), (None, None));
        assert_eq!(split.next_piece(asked), [3, 9192, 41_808, 8192, 0, 0]);
        assert_eq!(split.advance(9000), Some(17_192), "the file has grown");
    }

    #[test]
    fn an_error_shows_only_if_nothing_was_moved() {
        let mut split = Split::of(PREAD, 50_000, 50_000, 4096).unwrap();
        assert_eq!(split.clone().advance(-5), Some(-5));
        assert_eq!((split.advance(16_384), split.advance(-5)), (None, Some(16_384)));
    }
}
