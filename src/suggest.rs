//! Spelling suggestions for error messages.

/// A sentence, led by a space, if one of the known words is close to the given one, else nothing.
pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let given = given.to_lowercase();
    let scored = known.into_iter().map(|word| {
        (
            strsim::damerau_levenshtein(&given, &word.to_lowercase()),
            word,
        )
    });
    match scored.min() {
        Some((distance, word)) if distance <= 1 + given.len() / 4 => {
            format!(" Did you mean `{word}`?")
        }
        _ => String::new(),
    }
}
