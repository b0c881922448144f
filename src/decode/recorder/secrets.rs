//! Secrets that no mark on a field can catch: the password wherever it comes up, and what commands are given.

use std::sync::Arc;

use memchr::memmem::Finder;

use crate::wire::text;

/// Shorter passwords occur by chance in any traffic, so they are looked for only as words that the player typed.
const MIN_DISTINCTIVE: usize = 5;
const FILLER: u8 = b'*';

#[derive(Clone, Default)]
pub struct Password(Option<Arc<Finder<'static>>>);

impl Password {
    /// One that is part of the user name is not looked for, since the gap in the name would give it away.
    pub fn new(password: &str, username: &str) -> Self {
        Self((!username.contains(password)).then(|| Arc::new(Finder::new(&text::encode(password)).into_owned())))
    }

    fn distinctive(&self) -> Option<&Finder<'static>> {
        self.0.as_deref().filter(|finder| finder.needle().len() >= MIN_DISTINCTIVE)
    }

    /// Empty unless it is distinctive.
    #[inline]
    pub fn letters(&self) -> &[u8] {
        self.distinctive().map_or(&[], Finder::needle)
    }

    #[inline]
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.distinctive().is_some_and(|finder| bytes.len() >= finder.needle().len() && finder.find(bytes).is_some())
    }

    pub fn blank(&self, bytes: &mut [u8]) {
        let Some(finder) = self.distinctive() else { return };
        for at in finder.find_iter(bytes).collect::<Vec<_>>() {
            bytes[at..at + finder.needle().len()].fill(FILLER);
        }
    }

    pub fn blank_as_word(&self, typed: &mut [u8]) {
        let words = typed.split_mut(|&byte| byte <= b' ');
        words
            .filter(|word| self.0.as_ref().is_some_and(|finder| finder.needle() == *word))
            .for_each(|word| word.fill(FILLER));
    }

    /// How many bytes at the end could be the start of the password.
    pub fn begun_in(&self, bytes: &[u8]) -> usize {
        let needle = self.letters();
        (1..needle.len()).rfind(|&length| bytes.ends_with(&needle[..length])).unwrap_or(0)
    }
}

/// Blanks the arguments of a command such as `changepass` or `setpin`.
pub fn blank_command(payload: &mut [u8]) {
    let Some(space) = memchr::memchr(b' ', payload) else { return };
    let (name, arguments) = payload.split_at_mut(space);
    let name = text::decode(name).to_lowercase();
    if ["pass", "pw", "pin"].iter().any(|word| name.contains(word)) {
        arguments.iter_mut().take_while(|byte| **byte != 0).skip(1).for_each(|byte| *byte = FILLER);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_arguments_of_password_and_pin_commands_are_blanked() {
        for (sent, kept) in [
            ("\0\0ChangePass a b\0\x01", "\0\0ChangePass ***\0\x01"),
            ("setpin 1234\0", "setpin ****\0"),
            ("tele 1 2\0", "tele 1 2\0"),
        ] {
            let mut payload = sent.as_bytes().to_vec();
            blank_command(&mut payload);
            assert_eq!(payload, kept.as_bytes());
        }
    }

    #[test]
    fn a_short_password_is_blanked_only_as_a_whole_word() {
        let (password, mut typed) = (Password::new("abc", "bob"), *b"say abc abcd\0");
        assert!(!password.is_in(&typed));
        password.blank_as_word(&mut typed);
        assert_eq!(&typed, b"say *** abcd\0");
    }
}
