//! The patterns of `LIKE`. `kernels/arrow/test.cu` matches them in the same way.

use serde::{Deserialize, Serialize};

use crate::abi::select::{ANY_BYTE, ANY_CHARACTER, ANY_RUN};

/// Each token is a byte that stands for itself, or a wildcard.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern(Vec<u32>);

impl Pattern {
    /// `None` if the text ends with its escape character.
    pub fn parse(text: &str, escape: Option<char>) -> Option<Self> {
        let (mut tokens, mut rest) = (Vec::new(), text.chars());
        while let Some(next) = rest.next() {
            match next {
                _ if Some(next) == escape => {
                    tokens.extend(tokens_of(rest.next()?.to_string().as_bytes()))
                }
                '%' => tokens.extend((tokens.last() != Some(&ANY_RUN)).then_some(ANY_RUN)),
                '_' => tokens.push(ANY_CHARACTER),
                _ => tokens.extend(tokens_of(next.to_string().as_bytes())),
            }
        }
        Some(Self(tokens))
    }

    /// These bytes after any others, and before any others unless they are to be the last.
    pub fn containing(bytes: &[u8], is_suffix: bool) -> Self {
        let last = (!is_suffix).then_some(ANY_RUN);
        Self([ANY_RUN].into_iter().chain(tokens_of(bytes)).chain(last).collect())
    }

    /// In a binary value, `_` is one byte.
    pub fn for_binary(&self) -> Self {
        Self(
            self.0
                .iter()
                .map(|&token| if token == ANY_CHARACTER { ANY_BYTE } else { token })
                .collect(),
        )
    }

    pub fn tokens(&self) -> &[u32] {
        &self.0
    }

    /// The bytes that every match starts with, and the tokens after them.
    pub fn prefix(&self) -> (Vec<u8>, &[u32]) {
        let bytes = Vec::from_iter(self.0.iter().map_while(|&token| u8::try_from(token).ok()));
        let rest = &self.0[bytes.len()..];
        (bytes, rest)
    }

    pub fn matches(&self, value: &[u8]) -> bool {
        // A mismatch goes back to the last `%`, which then takes one more byte.
        let (mut token, mut byte, mut retry) = (0, 0, None);
        while byte < value.len() {
            match self.0.get(token).copied() {
                Some(ANY_RUN) => (token, retry) = (token + 1, Some((token + 1, byte + 1))),
                Some(ANY_CHARACTER) => {
                    let continuing = value[byte + 1..].iter().take_while(|&&next| next >> 6 == 2);
                    (token, byte) = (token + 1, byte + 1 + continuing.count());
                }
                Some(own) if own == ANY_BYTE || own == u32::from(value[byte]) => {
                    (token, byte) = (token + 1, byte + 1);
                }
                _ => {
                    let Some((after_run, next_byte)) = &mut retry else { return false };
                    (token, byte) = (*after_run, *next_byte);
                    *next_byte += 1;
                }
            }
        }
        self.0[token..].iter().all(|&token| token == ANY_RUN)
    }
}

fn tokens_of(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.iter().copied().map(u32::from)
}
