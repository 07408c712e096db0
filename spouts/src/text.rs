//! Records as text, and text as words.

use eyewall_api::{Bolt, Error, Out, Result};

#[derive(Clone)]
pub(crate) struct Text;

impl Bolt for Text {
    type In = [u8];
    type Out = str;

    #[inline]
    fn execute(&mut self, record: &[u8], out: &mut Out<str>) -> Result {
        out.emit(utf8(record)?);
        Ok(())
    }
}

#[inline]
pub(crate) fn utf8(record: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(record)
        .map_err(|_| Error::reject("the record is not UTF-8; `ingest --encoding` reads files in other encodings"))
}

/// The runs of `text` between whitespace. Faster than [`str::split_whitespace`], and unlike it also splits at the ASCII
/// separators U+001C to U+001F.
#[inline]
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let (mut start, mut block, mut candidates) = (0, 0, candidates(text.as_bytes()));
    std::iter::from_fn(move || {
        loop {
            while candidates == 0 {
                block += 64;
                let Some(rest) = text.as_bytes().get(block..) else {
                    return text.get(std::mem::replace(&mut start, usize::MAX)..).filter(|word| !word.is_empty());
                };
                candidates = self::candidates(rest);
            }
            let at = block + candidates.trailing_zeros() as usize;
            candidates &= candidates - 1;
            let width = match text.as_bytes()[at] {
                b' ' => 1,
                _ => match text[at..].chars().next()? {
                    c if c.is_whitespace() || matches!(c, '\x1c'..='\x1f') => c.len_utf8(),
                    _ => continue,
                },
            };
            let word = &text[std::mem::replace(&mut start, at + width)..at];
            if !word.is_empty() {
                return Some(word);
            }
        }
    })
}

/// A bit for each of the first 64 bytes that may begin whitespace: controls, the space, and lead bytes.
#[inline]
fn candidates(bytes: &[u8]) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let mut block = [b'x'; 64];
    let len = bytes.len().min(64);
    block[..len].copy_from_slice(&bytes[..len]);
    block.as_chunks::<8>().0.iter().enumerate().fold(0, |mask, (index, &eight)| {
        let eight = u64::from_le_bytes(eight);
        let low = !(((eight & (0x7f * ONES)) + 0x5f * ONES) | eight);
        let lead = eight & (eight << 1);
        // The multiplication gathers the top bit of each byte into the top byte.
        mask | (((low | lead) & (0x80 * ONES)).wrapping_mul(0x0002_0408_1020_4081) >> 56) << (8 * index)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_are_what_a_plain_split_gives() {
        let mut rng = fastrand::Rng::with_seed(4);
        let letters: Vec<_> = "abc!  \t\n\x1c\0\x7f\u{85}\u{a0}é\u{2003}\u{200b}\u{3000}語🌀".chars().collect();
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..140)).map(|_| rng.choice(&letters).unwrap()).collect();
            let expected: Vec<_> = text.split('\x1c').flat_map(str::split_whitespace).collect();
            assert_eq!(super::words(&text).collect::<Vec<_>>(), expected, "{text:?}");
        }
    }
}
