use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt;
use seawall::{Policy, ReplayBody, Report, Seawall, SeawallLayer};
use seawall_sim::{Client, Figures, Run, Storm};
use tokio::time::{Instant, sleep};
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceExt, service_fn};

pub(crate) const ORIGIN: &str = "http://upstream.test";

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn storm(text: &str) -> Storm {
    Storm::from_toml("test", text).unwrap()
}

pub(crate) fn built_in(name: &str) -> Storm {
    Storm::built_in(name).unwrap()
}

pub(crate) fn defaults() -> Client {
    Client::seawall(Policy::new())
}

pub(crate) fn three_runs(storm: &Storm, client: &Client) -> [Run; 3] {
    [1, 2, 3].map(|seed| storm.play(client, seed).unwrap())
}

pub(crate) fn mean(storm: &Storm, client: &Client) -> Figures {
    Figures::mean(&three_runs(storm, client))
}

/// What a [`Rig`]'s upstream does with one attempt.
#[derive(Clone, Copy)]
pub(crate) struct Answer {
    status: u16,
    after: Duration,
    header: Option<(&'static str, &'static str)>,
}

pub(crate) fn answer(status: u16, after_millis: u64) -> Answer {
    Answer { status, after: ms(after_millis), header: None }
}

impl Answer {
    pub(crate) fn with(self, name: &'static str, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }
}

/// What the upstream saw of one attempt.
#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub(crate) at: Duration,
    pub(crate) path: String,
    pub(crate) body: String,
    pub(crate) was_answered: bool,
}

type Upstream = BoxCloneSyncService<Request<ReplayBody<String>>, Response<String>, Infallible>;

/// The whole stack, over an upstream that follows a script.
pub(crate) struct Rig {
    pub(crate) layer: SeawallLayer,
    client: Seawall<Upstream>,
    log: Arc<Mutex<Vec<Attempt>>>,
}

impl Rig {
    /// `script` gets each attempt, and the number of those before it.
    pub(crate) fn new(
        policy: Policy,
        script: impl Fn(&Attempt, usize) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let (log, began) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
        let shared = (log.clone(), Arc::new(script));
        let upstream = service_fn(move |request: Request<ReplayBody<String>>| {
            let (log, script) = shared.clone();
            async move {
                let path = request.uri().path().to_owned();
                let body = request.into_body().collect().await.unwrap().to_bytes();
                let body = String::from_utf8(body.into()).unwrap();
                let attempt = Attempt { at: began.elapsed(), path, body, was_answered: false };
                let number = log.lock().unwrap().len();
                let Answer { status, after, header } = script(&attempt, number);
                log.lock().unwrap().push(attempt);
                sleep(after).await;
                log.lock().unwrap()[number].was_answered = true;
                let mut response = Response::builder().status(status);
                if let Some((name, value)) = header {
                    response = response.header(name, value);
                }
                Ok(response.body(String::new()).unwrap())
            }
        });
        let layer = SeawallLayer::new(policy.seed(1)).unwrap();
        Self { client: layer.layer(Upstream::new(upstream)), layer, log }
    }

    /// An upstream that gives these answers in turn, and then the last one again.
    pub(crate) fn answering<const N: usize>(policy: Policy, answers: [Answer; N]) -> Self {
        Self::new(policy, move |_, number| answers[number.min(N - 1)])
    }

    pub(crate) fn send(
        &self,
        request: Request<String>,
    ) -> impl Future<Output = Result<Response<String>, seawall::Error>> + use<> {
        self.client.clone().oneshot(request)
    }

    pub(crate) async fn get(&self, path: &str) -> Response<String> {
        self.send(request("GET", path, "")).await.unwrap()
    }

    pub(crate) fn attempts(&self) -> Vec<Attempt> {
        self.log.lock().unwrap().clone()
    }

    pub(crate) fn budget(&self) -> f64 {
        self.layer.budget().of(ORIGIN).balance()
    }
}

pub(crate) fn request(method: &str, path: &str, body: &str) -> Request<String> {
    Request::builder().method(method).uri(format!("{ORIGIN}{path}")).body(body.into()).unwrap()
}

pub(crate) fn report(response: &Response<String>) -> Report {
    *response.extensions().get().unwrap()
}
