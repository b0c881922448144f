//! Secrets that no mark on a field can catch: the password wherever it comes up, and what commands are given.

use std::sync::Arc;

use memchr::memmem::Finder;

use crate::wire::text;

/// Shorter passwords occur by chance in any traffic, so they are looked for only as words that the player typed.
const MIN_DISTINCTIVE: usize = 5;
const FILLER: u8 = b'*';

/// A lobby's password is still secret in the world, whose login may carry a token instead.
const REMEMBERED: usize = 6;

/// What a player's last logins gave as their password, the latest last.
#[derive(Clone, Default)]
pub struct Passwords(Vec<Arc<Finder<'static>>>);

impl Passwords {
    /// One that is part of the user name is not looked for, since the gap in the name would give it away.
    pub fn add(&mut self, password: &[u8], username: &str) {
        if !username.contains(&*text::decode(password)) {
            self.0.retain(|known| known.needle() != password);
            self.0.push(Arc::new(Finder::new(password).into_owned()));
            self.0.drain(..self.0.len().saturating_sub(REMEMBERED));
        }
    }

    #[inline]
    fn distinctive(&self) -> impl DoubleEndedIterator<Item = &Arc<Finder<'static>>> {
        self.0
            .iter()
            .filter(|finder| finder.needle().len() >= MIN_DISTINCTIVE)
    }

    /// The latest that is distinctive, or nothing.
    #[inline]
    pub fn letters(&self) -> &[u8] {
        self.distinctive()
            .next_back()
            .map_or(&[], |finder| finder.needle())
    }

    #[inline]
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.distinctive()
            .any(|finder| bytes.len() >= finder.needle().len() && finder.find(bytes).is_some())
    }

    pub fn blank(&self, bytes: &mut [u8]) {
        let places = |finder: &Arc<Finder>| {
            Vec::from_iter(
                finder
                    .find_iter(bytes)
                    .map(|at| at..at + finder.needle().len()),
            )
        };
        for place in self.distinctive().flat_map(places).collect::<Vec<_>>() {
            bytes[place].fill(FILLER);
        }
    }

    pub fn blank_as_word(&self, typed: &mut [u8]) {
        let words = typed.split_mut(|&byte| byte <= b' ');
        words
            .filter(|word| self.0.iter().any(|finder| finder.needle() == *word))
            .for_each(|word| word.fill(FILLER));
    }

    /// How many bytes at the end could be the start of a password.
    pub fn begun_in(&self, bytes: &[u8]) -> usize {
        let begun =
            |needle: &[u8]| (1..needle.len()).rfind(|&length| bytes.ends_with(&needle[..length]));
        self.distinctive()
            .filter_map(|finder| begun(finder.needle()))
            .max()
            .unwrap_or(0)
    }
}

/// Blanks the arguments of a command such as `changepass` or `setpin`, and says whether it is one.
pub fn blank_command(payload: &mut [u8]) -> bool {
    let Some(space) = memchr::memchr(b' ', payload) else {
        return false;
    };
    let (name, arguments) = payload.split_at_mut(space);
    let name = text::decode(name).to_lowercase();
    let takes_secret = ["pass", "pw", "pin"].iter().any(|word| name.contains(word));
    if takes_secret {
        arguments
            .iter_mut()
            .take_while(|byte| **byte != 0)
            .skip(1)
            .for_each(|byte| *byte = FILLER);
    }
    takes_secret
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
        let mut password = Passwords::default();
        let mut typed = *b"say abc abcd\0";
        password.add(b"abc", "bob");
        password.add(b"a-token-from-the-lobby", "bob");
        assert!(!password.is_in(&typed));
        password.blank_as_word(&mut typed);
        assert_eq!(&typed, b"say *** abcd\0");
    }
}
