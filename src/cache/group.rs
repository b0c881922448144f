//! The files inside an unpacked group.

use anyhow::{Context, Result, ensure};

/// The `count` files of a group. Only the reference table knows how many there are.
pub fn split(data: &[u8], count: usize) -> Result<Vec<Vec<u8>>> {
    if count <= 1 {
        return Ok(vec![data.to_vec(); count]);
    }
    let misfit =
        || format!("the group does not hold the {count} files that its reference table lists");
    let (&stripes, rest) = data.split_last().with_context(misfit)?;
    let start = count
        .checked_mul(4 * usize::from(stripes))
        .and_then(|table| rest.len().checked_sub(table));
    let (mut pieces, table) = rest.split_at(start.with_context(misfit)?);
    let mut files = vec![Vec::new(); count];
    for stripe in table.as_chunks::<4>().0.chunks(count) {
        let mut length = 0u32;
        for (file, &change) in files.iter_mut().zip(stripe) {
            length = length.wrapping_add(u32::from_be_bytes(change));
            file.extend_from_slice(pieces.split_off(..length as usize).with_context(misfit)?);
        }
    }
    ensure!(pieces.is_empty(), misfit());
    Ok(files)
}

/// A group of these files, in one stripe.
pub fn join(files: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut data: Vec<u8> = files.iter().flat_map(AsRef::as_ref).copied().collect();
    if files.len() > 1 {
        let mut previous = 0;
        for length in files.iter().map(|file| file.as_ref().len() as u32) {
            data.extend(length.wrapping_sub(previous).to_be_bytes());
            previous = length;
        }
        data.push(1);
    }
    data
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_its_pieces_from_every_stripe() {
        let data = b"abXcYZ\0\0\0\x02\xff\xff\xff\xff\0\0\0\x01\0\0\0\x01\x02";
        assert_eq!(split(data, 2).unwrap(), [b"abc", b"XYZ"]);
    }

    #[test]
    fn a_wrong_file_count_is_noticed() {
        let data = join(&["one", "", "three"]);
        assert_eq!(split(&data, 3).unwrap(), [&b"one"[..], b"", b"three"]);
        assert!(split(&data, 2).is_err() && split(&data, 4).is_err());
    }
}
