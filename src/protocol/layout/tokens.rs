//! Cuts a layout's text into words, numbers and signs.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Word(&'a str),
    Number(i64),
    Text(&'a str),
    Sign(&'a str),
    End,
}

/// Each token with its offset. What makes no token becomes a `Sign`, for the parser to refuse.
pub fn tokens(source: &str) -> Vec<(usize, Token<'_>)> {
    let mut found = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let word = &rest[..rest
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(rest.len())];
        let quoted = matches!(first, '"' | '\'')
            .then(|| rest[1..].split_once(first))
            .flatten()
            .map(|(text, _)| text);
        let (length, token) = match quoted {
            _ if first == '#' => (rest.find('\n').unwrap_or(rest.len()), Token::End),
            Some(text) if first == '\'' && text.chars().count() == 1 => (
                text.len() + 2,
                Token::Number(crate::wire::text::encode(text)[0].into()),
            ),
            Some(text) => (text.len() + 2, Token::Text(text)),
            None if first.is_ascii_digit() => (
                word.len(),
                number(word).map_or(Token::Sign(word), Token::Number),
            ),
            None if !word.is_empty() => (word.len(), Token::Word(word)),
            None => {
                let pair = ["||", "&&", "==", "!=", "<=", ">=", "<<", ">>"]
                    .iter()
                    .any(|sign| rest.starts_with(sign));
                let length = if pair { 2 } else { first.len_utf8() };
                (length, Token::Sign(&rest[..length]))
            }
        };
        if token != Token::End {
            found.push((source.len() - rest.len(), token));
        }
        rest = rest[length..].trim_start();
    }
    found.push((source.trim_end().len(), Token::End));
    found
}

fn number(word: &str) -> Option<i64> {
    let word = word.to_ascii_lowercase().replace('_', "");
    word.strip_prefix("0x")
        .map_or_else(|| word.parse(), |hex| i64::from_str_radix(hex, 16))
        .ok()
}
