//! The compressed, and sometimes enciphered, wrapping of a group.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};

use crate::crypto::xtea;
use crate::wire::{Reader, Writer};

/// The most that a stored group may hold. A disk store cannot go past 16 MiB.
pub const MAX_BYTES: usize = 64 << 20;
/// The most that a group may inflate to.
pub const MAX_INFLATED_BYTES: usize = 128 << 20;

/// The compression type and the stored length, which are never enciphered.
const HEADER_BYTES: usize = 5;
/// Left out of every container.
const BZIP2_MAGIC: &[u8] = b"BZh1";
const LZMA: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None = 0,
    Bzip2 = 1,
    Gzip = 2,
}

/// The container without the version that a store appends. Its CRC covers these bytes.
pub fn trim(stored: &[u8]) -> Result<&[u8]> {
    let mut reader = Reader::new(stored);
    let (Ok(compression), Ok(length)) = (reader.u8(), reader.u32()) else {
        bail!(
            "the container has {} bytes, too few for its header",
            stored.len()
        );
    };
    ensure!(
        compression <= LZMA,
        "the container has the unknown compression type {compression}"
    );
    ensure!(
        length as usize <= MAX_BYTES,
        "the container claims {length} bytes; the limit is {} MiB",
        MAX_BYTES >> 20
    );
    let whole = HEADER_BYTES + if compression == 0 { 0 } else { 4 } + length as usize;
    stored.get(..whole).with_context(|| {
        format!(
            "the container is cut short at {} of {whole} bytes",
            stored.len()
        )
    })
}

/// The content of a container. A key of zeros is no key, as in the client.
pub fn unpack(container: &[u8], key: Option<[i32; 4]>) -> Result<Vec<u8>> {
    let mut body = Cow::from(&trim(container)?[HEADER_BYTES..]);
    if let Some(key) = key.filter(|&key| key != [0; 4]) {
        xtea::decipher(body.to_mut(), key);
    }
    if container[0] == Compression::None as u8 {
        return Ok(body.into_owned());
    }
    let mut reader = Reader::new(&body);
    let length = reader.u32()? as usize;
    let limit = MAX_INFLATED_BYTES >> 20;
    ensure!(
        length <= MAX_INFLATED_BYTES,
        "the container claims to inflate to {length} bytes; the limit is {limit} MiB"
    );
    let data =
        inflate(container[0], reader, length as u64).context("the container does not inflate")?;
    ensure!(
        data.len() == length,
        "the container does not inflate to the {length} bytes that it claims"
    );
    Ok(data)
}

fn inflate(compression: u8, mut reader: Reader, length: u64) -> Result<Vec<u8>> {
    let stream: Box<dyn Read> = if compression == Compression::Bzip2 as u8 {
        // The largest block size also opens what other tools packed at a level above 1.
        Box::new(bzip2::bufread::BzDecoder::new(
            b"BZh9".chain(reader.remaining()),
        ))
    } else if compression == Compression::Gzip as u8 {
        // Like the client, stop before the checksum, so that all it accepts is accepted.
        Box::new(flate2::bufread::GzDecoder::new(reader.remaining()).take(length))
    } else {
        let properties = reader.u8()?;
        let dictionary = u32::from_le_bytes(reader.array()?);
        Box::new(lzma_rust2::LzmaReader::new_with_props(
            reader.remaining(),
            length,
            properties,
            dictionary,
            None,
        )?)
    };
    let mut data = Vec::new();
    stream.take(length + 1).read_to_end(&mut data)?;
    Ok(data)
}

pub fn pack(data: &[u8], compression: Compression) -> Vec<u8> {
    let mut packed = Vec::new();
    let body = match compression {
        Compression::None => Ok(data),
        Compression::Bzip2 => bzip2::bufread::BzEncoder::new(data, bzip2::Compression::new(1))
            .read_to_end(&mut packed)
            .map(|_| &packed[BZIP2_MAGIC.len()..]),
        Compression::Gzip => flate2::bufread::GzEncoder::new(data, flate2::Compression::default())
            .read_to_end(&mut packed)
            .map(|_| &packed[..]),
    }
    .expect("compressing in memory cannot fail");
    let mut writer = Writer::default();
    writer.u8(compression as u8).u32(body.len() as u32);
    if compression != Compression::None {
        writer.u32(data.len() as u32);
    }
    writer.bytes(body);
    writer.into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_packed_unpacks_with_or_without_a_version() {
        for compression in [Compression::None, Compression::Bzip2, Compression::Gzip] {
            let packed = pack(b"runetap runetap", compression);
            let stored = [&packed[..], &[0, 7]].concat();
            assert_eq!(trim(&stored).unwrap(), packed);
            assert_eq!(unpack(&stored, Some([0; 4])).unwrap(), b"runetap runetap");
        }
    }

    #[test]
    fn output_stops_at_the_claimed_length() {
        let mut packed = pack(&[0; 5000], Compression::Bzip2);
        packed[5..9].copy_from_slice(&10u32.to_be_bytes());
        assert!(
            unpack(&packed, None)
                .unwrap_err()
                .to_string()
                .contains("the 10 bytes")
        );
        packed[5] = 0x7f;
        assert!(
            unpack(&packed, None)
                .unwrap_err()
                .to_string()
                .contains("limit is 128 MiB")
        );
    }
}
