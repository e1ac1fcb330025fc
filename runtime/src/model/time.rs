//! Instants and durations, to the millisecond: text in JSON, and plain numbers in stored records.

use std::{fmt, ops::Add, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Code, Error, text::shorten};

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

/// Milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub u64);

impl Time {
    pub const NEVER: Self = Self(u64::MAX);

    pub fn since(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }

    pub fn minus(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Span {
    const LONGEST: Self = Self::seconds(100 * 366 * 86_400);

    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds * 1000)
    }
}

impl Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_millis(span.0)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let instant = i64::try_from(self.0).ok().and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok());
        write!(formatter, "{:.3}", instant.unwrap_or(jiff::Timestamp::MAX))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration((*self).into()).fmt(formatter)
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let instant: jiff::Timestamp = text.parse().map_err(|_| {
            let text = shorten(text, 80);
            Code::BadRequest.because(format!("{text:?} is not a time with a zone, such as 2027-01-02T08:00:00Z"))
        })?;
        Ok(Self(instant.as_millisecond().try_into().unwrap_or(0)))
    }
}

impl FromStr for Span {
    type Err = Error;

    /// A bare number counts seconds.
    fn from_str(text: &str) -> Result<Self, Error> {
        let duration =
            humantime::parse_duration(text).ok().or_else(|| Duration::try_from_secs_f64(text.parse().ok()?).ok());
        let span = duration.and_then(|duration| duration.as_millis().try_into().ok()).map(Self);
        span.filter(|span| *span <= Self::LONGEST).ok_or_else(|| {
            let text = shorten(text, 80);
            Code::BadRequest
                .because(format!("{text:?} is not a duration up to 100 years, such as 500ms, 30s, 5m or 7d"))
        })
    }
}

struct Parsed<T>(std::marker::PhantomData<T>);

impl<T: FromStr<Err = Error>> de::Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a time or duration as text")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

macro_rules! text_or_number {
    ($type:ident) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    deserializer.deserialize_any(Parsed(std::marker::PhantomData))
                } else {
                    u64::deserialize(deserializer).map(Self)
                }
            }
        }
    };
}
text_or_number!(Time);
text_or_number!(Span);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_with_a_unit_or_as_seconds() {
        for (json, millis) in [(r#""1m 30s""#, 90_000), (r#""7d""#, 604_800_000), ("2", 2000), ("0.25", 250)] {
            let span: Span = serde_json::from_str(json).unwrap();
            assert_eq!(span, Span(millis));
            assert_eq!(span.to_string().parse(), Ok(span));
        }
        for text in ["-1", "soon", "inf", "1000y", ""] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_needs_a_zone() {
        assert_eq!("2027-01-02T09:00:00+01:00".parse::<Time>().unwrap().to_string(), "2027-01-02T08:00:00.000Z");
        assert!("2027-01-02T09:00:00".parse::<Time>().is_err());
    }
}
