//! A place in a distributed trace, as the W3C header `traceparent` gives it.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

/// The only flag that version 00 knows. Others are not passed on.
const SAMPLED: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub id: [u8; 16],
    /// The span that has led here.
    pub parent: [u8; 8],
    pub is_sampled: bool,
}

fn lower_hex<const BYTES: usize>(text: &[u8]) -> Option<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    hex::decode_to_slice(text, &mut bytes).ok().filter(|()| !text.iter().any(u8::is_ascii_uppercase))?;
    Some(bytes)
}

impl Trace {
    /// `None` for a malformed header, which the standard says to ignore. A later version may have more fields.
    pub fn parse(header: &[u8]) -> Option<Self> {
        let mut fields = header.trim_ascii().split(|&byte| byte == b'-');
        let ([version], id, parent) =
            (lower_hex(fields.next()?)?, lower_hex(fields.next()?)?, lower_hex(fields.next()?)?);
        let [flags] = lower_hex(fields.next()?)?;
        let is_valid = version != 0xff && id != [0; 16] && parent != [0; 8] && (version > 0 || fields.next().is_none());
        is_valid.then_some(Self { id, parent, is_sampled: flags & SAMPLED != 0 })
    }

    /// For the last field of a record, which those written before there were traces lack.
    pub fn if_stored<'de, D: Deserializer<'de>>(record: D) -> Result<Option<Box<Self>>, D::Error> {
        Ok(Option::deserialize(record).unwrap_or_default())
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "00-{}-{}-{:02x}", hex::encode(self.id), hex::encode(self.parent), u8::from(self.is_sampled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: &str = "0123456789abcdef0123456789abcdef-00000000000000a1";

    #[test]
    fn a_later_version_is_read_as_far_as_it_is_known() {
        for (header, flags) in [(format!("00-{IDS}-00"), "00"), (format!("01-{IDS}-09-more"), "01")] {
            assert_eq!(Trace::parse(header.as_bytes()).unwrap().to_string(), format!("00-{IDS}-{flags}"));
        }
    }

    #[test]
    fn a_record_from_before_there_were_traces_is_read_as_untraced() {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Record(u8, #[serde(deserialize_with = "Trace::if_stored")] Option<Box<Trace>>);
        let traced = Record(7, Trace::parse(format!("00-{IDS}-01").as_bytes()).map(Box::new));
        assert_eq!(postcard::from_bytes(&postcard::to_stdvec(&traced).unwrap()), Ok(traced));
        assert_eq!(postcard::to_stdvec(&Record(7, None)).unwrap(), [7, 0]);
        assert_eq!(postcard::from_bytes(&[7]), Ok(Record(7, None)));
    }

    #[test]
    fn a_malformed_header_is_none() {
        for header in [
            String::new(),
            format!("ff-{IDS}-01"),
            format!("00-{IDS}-01-more"),
            format!("01-{IDS}-01.more"),
            format!("00-{IDS}"),
            format!("00-{}-01", IDS.to_uppercase()),
            format!("00-{}-01", IDS.replace("a1", "00")),
            format!("00-{}-{}-01", "0".repeat(32), "1".repeat(16)),
        ] {
            assert_eq!(Trace::parse(header.as_bytes()), None, "{header}");
        }
    }
}
