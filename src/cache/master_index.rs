//! The list of every reference table's CRC and version.

use anyhow::{Context, Result, ensure};
use whirlpool::{Digest, Whirlpool};

use super::{Expected, ReferenceTable};
use crate::wire::{EndOfData, Reader, Writer};

const DIGEST_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MasterIndex {
    pub archives: Vec<Expected>,
    /// Empty in Old School.
    pub signature: Vec<u8>,
    /// How many bytes come before the signature.
    pub signed_length: usize,
    /// The Whirlpool digest of those bytes. The signature is the RSA of a lead byte and this.
    pub digest: [u8; DIGEST_BYTES],
}

impl MasterIndex {
    /// What was signed, if it was this key that signed it: a lead byte, unless that is 0, and the digest.
    pub fn opened_by(&self, key: &crate::crypto::Key) -> Option<Vec<u8>> {
        let digest = &self.digest[self.digest.iter().take_while(|&&byte| byte == 0).count()..];
        key.encrypt(&self.signature)
            .ok()
            .filter(|signed| signed.ends_with(digest))
    }

    /// Reads an unpacked index. The RS2 form is `signed`: it has a count, digests and a signature.
    pub fn parse(data: &[u8], signed: bool) -> Result<Self> {
        let mut reader = Reader::new(data);
        let count = if signed {
            reader.u8().context("the master index is empty")?.into()
        } else {
            data.len() / 8
        };
        ensure!(
            count <= 255,
            "the master index lists {count} archives, and only 255 can exist"
        );
        let entry = |_| {
            let expected = Expected {
                crc: reader.u32()?,
                version: reader.u32()? as i32,
            };
            reader.bytes(if signed { DIGEST_BYTES } else { 0 })?;
            Ok(expected)
        };
        let archives = (0..count)
            .map(entry)
            .collect::<Result<_, EndOfData>>()
            .with_context(|| format!("the master index is too short for its {count} archives"))?;
        let (listing, signature) = data.split_at(reader.position());
        ensure!(
            signed || signature.is_empty(),
            "the master index has {} bytes, not 8 for each archive",
            data.len()
        );
        let digest = Whirlpool::digest(listing).into();
        Ok(Self {
            archives,
            signature: signature.to_vec(),
            signed_length: listing.len(),
            digest,
        })
    }

    /// The unpacked RS2 index over each archive's packed reference table, which is empty where there is no archive.
    /// `sign` turns the digest into the signature.
    pub fn build(
        tables: &[impl AsRef<[u8]>],
        sign: impl FnOnce(&[u8; DIGEST_BYTES]) -> Vec<u8>,
    ) -> Result<Vec<u8>> {
        let mut writer = Writer::default();
        writer.u8(tables.len().try_into()?);
        for table in tables.iter().map(AsRef::as_ref) {
            if table.is_empty() {
                writer.bytes(&[0; 8 + DIGEST_BYTES]);
            } else {
                let version = ReferenceTable::unpack(table)?.version;
                writer
                    .u32(crc32fast::hash(table))
                    .u32(version as u32)
                    .bytes(&Whirlpool::digest(table));
            }
        }
        let mut data = writer.into_bytes();
        data.extend(sign(&Whirlpool::digest(&data).into()));
        Ok(data)
    }
}
