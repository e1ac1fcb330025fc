//! A body of which each piece waits for a check before it leaves. A guest can go on reading tables after its request
//! has started, and write what it reads into the body.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use hyper::body::{Body, Frame, SizeHint};

type Check<E> = Pin<Box<dyn Future<Output = Result<(), E>> + Send>>;

pub struct Vetted<B: Body> {
    body: B,
    check: Box<dyn Fn() -> Check<B::Error> + Send>,
    /// The end of the body waits too, since it tells the receiver that the request is whole.
    held: Option<Held<B>>,
}

type Held<B> = (Option<Frame<<B as Body>::Data>>, Check<<B as Body>::Error>);

impl<B: Body> Vetted<B> {
    pub fn new(body: B, check: impl Fn() -> Check<B::Error> + Send + 'static) -> Self {
        Self { body, check: Box::new(check), held: None }
    }
}

impl<B: Body<Data: Unpin> + Unpin> Body for Vetted<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, waker: &mut Context) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let Self { body, check, held } = self.get_mut();
        let (_, verdict) = match held {
            Some(held) => held,
            None => held.insert((ready!(Pin::new(body).poll_frame(waker)).transpose()?, check())),
        };
        let verdict = ready!(verdict.as_mut().poll(waker));
        let frame = held.take().and_then(|(frame, _)| frame);
        Poll::Ready(verdict.map(|()| frame).transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.held.is_none() { self.body.size_hint() } else { SizeHint::default() }
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::{BodyExt, Full};

    use super::*;

    #[tokio::test]
    async fn a_piece_leaves_only_after_its_check_has_passed() {
        for (verdict, expected) in [(Ok(()), Ok("row".into())), (Err("spoiled"), Err("spoiled"))] {
            let body = Full::new(&b"row"[..]).map_err(|never| match never {});
            let mut body = Vetted::new(body, move || {
                Box::pin(async move {
                    tokio::task::yield_now().await;
                    verdict
                })
            });
            assert!(Pin::new(&mut body).poll_frame(&mut Context::from_waker(std::task::Waker::noop())).is_pending());
            assert_eq!(body.collect().await.map(|whole| whole.to_bytes()), expected);
        }
    }
}
