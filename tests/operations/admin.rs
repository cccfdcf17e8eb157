//! The admin service: what it does, and for whom.

use axum::Router;
use axum::body::Body;
use http::{Request, StatusCode, request::Builder};
use http_body_util::BodyExt;
use seawall::admin::{AdminBody, AdminService};
use seawall::upstream::State;
use seawall::{Policy, SeawallLayer, UpstreamPolicy, Upstreams};
use serde_json::{Value, json};
use tower::ServiceExt;

const PAUSE: &str = "/pause?upstream=mail";

fn admin() -> (AdminService, Upstreams) {
    let layer =
        SeawallLayer::new(Policy::new().upstream(UpstreamPolicy::new("mail", Policy::new())));
    let upstreams = layer.unwrap().upstreams().clone();
    (AdminService::new(&upstreams), upstreams)
}

async fn ask(service: &AdminService, request: Builder) -> (StatusCode, Value) {
    let (head, body) =
        service.clone().oneshot(request.body(()).unwrap()).await.unwrap().into_parts();
    assert_eq!(head.headers["content-type"], "application/json");
    (head.status, serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap())
}

fn is_paused(upstreams: &Upstreams) -> bool {
    upstreams.status("mail").unwrap().state == State::Paused
}

#[tokio::test]
async fn it_lists_pauses_and_resumes() {
    let (admin, upstreams) = admin();
    let mail = |state| json!({ "name": "mail", "state": state, "budget": 100.0 });
    assert_eq!(ask(&admin, Request::put(PAUSE)).await, (StatusCode::OK, mail("paused")));
    assert!(is_paused(&upstreams));
    assert_eq!(ask(&admin, Request::get("/upstreams")).await.1, json!([mail("paused")]));
    assert_eq!(ask(&admin, Request::put("/resume?upstream=mail")).await.1, mail("closed"));
    assert!(!is_paused(&upstreams));
}

#[tokio::test]
async fn it_stands_under_any_prefix() {
    let (admin, upstreams) = admin();
    for app in [
        Router::new().nest("/a", Router::new().nest_service("/b", admin.clone())),
        Router::new().route_service("/a/b/{*rest}", admin.clone()),
        Router::new().fallback_service(admin),
    ] {
        upstreams.resume("mail");
        app.oneshot(Request::put(format!("/a/b{PAUSE}")).body(Body::empty()).unwrap())
            .await
            .unwrap();
        assert!(is_paused(&upstreams));
    }
}

#[tokio::test]
async fn nothing_that_a_web_page_can_send_changes_state() {
    let (open, upstreams) = admin();
    let guarded = open.clone().with_token("s3cret").unwrap();
    let request = |method, host| {
        let request = Request::builder().method(method).uri(PAUSE).header("host", host);
        request.header("authorization", "Bearer s3cret")
    };
    for service in [open, guarded] {
        // A link, an image, the form of a browser that names no origin, and a preflight.
        for method in ["GET", "HEAD", "POST", "OPTIONS"] {
            assert_eq!(ask(&service, request(method, "localhost")).await.0, 405);
        }
        // A script of another origin, of a sandbox, of the same origin, and after DNS rebinding.
        for (host, origin) in [
            ("localhost", "https://page.example"),
            ("localhost", "null"),
            ("localhost", "http://localhost"),
            ("page.example", "http://page.example"),
        ] {
            assert_eq!(ask(&service, request("PUT", host).header("origin", origin)).await.0, 403);
        }
    }
    assert!(!is_paused(&upstreams));
}

#[tokio::test]
async fn without_a_token_it_answers_only_at_loopback_names() {
    let (admin, _) = admin();
    for (host, status) in [
        ("LocalHost:8081", 200),
        ("127.0.0.1", 200),
        ("[::1]:8081", 200),
        ("page.example:8081", 403),
        ("127.0.0.1.page.example", 403),
        ("localhost.page.example", 403),
        ("192.0.2.1", 403),
    ] {
        let http1 = Request::get("/upstreams").header("host", host);
        let http2 = Request::get(format!("http://{host}/upstreams"));
        assert_eq!([ask(&admin, http1).await.0, ask(&admin, http2).await.0], [status; 2], "{host}");
    }
}

#[tokio::test]
async fn a_token_guards_every_request_and_is_never_shown() {
    let (admin, upstreams) = admin();
    let admin = admin.with_token(" s3cret\r\n").unwrap();
    assert!(!format!("{admin:?}").contains("s3cret"));
    for path in ["/upstreams", "/changes", "/anything"] {
        assert_eq!(ask(&admin, Request::get(path)).await.0, 401);
    }
    let pause =
        |given| Request::put(PAUSE).header("host", "a.example").header("authorization", given);
    for given in
        ["", "Bearer", "Bearer ", "Bearer s3cre", "Bearer s3crets", "Basic  s3cret", "s3cret"]
    {
        let refusal = json!({ "error": "the bearer token is missing or wrong" });
        assert_eq!(ask(&admin, pause(given)).await, (StatusCode::UNAUTHORIZED, refusal));
    }
    assert!(!is_paused(&upstreams));
    assert_eq!(ask(&admin, pause("bearer  s3cret")).await.0, 200);
    for token in ["", " \n", "two\nlines", "é"] {
        assert!(admin.clone().with_token(token).is_err(), "{token:?}");
    }
}

#[tokio::test]
async fn a_bad_request_is_told_what_is_expected() {
    let (admin, upstreams) = admin();
    (0..60).for_each(|n| upstreams.resume(&format!("z{n:02}")));
    for (uri, status, complaint) in [
        ("/pause", 400, "?upstream=NAME"),
        ("/pause?upstream=mail&upstream=z00", 400, "one upstream"),
        ("/pause?upstream=%ff", 400, "UTF-8"),
        ("/pause?upstream=e+mail", 404, "`e mail`; known: `mail`, `z00`"),
        ("/pause?upstream=http://me:s3cret@host/", 404, "`http://host`"),
        ("/resume?upstream=", 404, "`z48` and 11 more"),
        ("/", 404, "/upstreams"),
    ] {
        let (answered, body) = ask(&admin, Request::put(uri)).await;
        assert!(
            answered == status && body["error"].as_str().unwrap().contains(complaint),
            "{body}"
        );
    }
    assert!(upstreams.list().iter().all(|status| status.state == State::Closed));
}

#[tokio::test(start_paused = true)]
async fn changes_stream_from_the_present_and_a_slow_reader_catches_up() {
    async fn next(body: &mut AdminBody) -> Option<Value> {
        let line = body.frame().await.unwrap().unwrap().into_data().unwrap();
        (line != "\n").then(|| serde_json::from_slice(&line).unwrap())
    }
    let mail = |state| Some(json!({ "name": "mail", "route": null, "state": state }));
    let (admin, upstreams) = admin();
    let response = admin.oneshot(Request::get("/changes").body(()).unwrap()).await.unwrap();
    let mut body = response.into_body();

    upstreams.pause("mail");
    assert_eq!([next(&mut body).await, next(&mut body).await], [mail("closed"), mail("paused")]);
    for _ in 0..1000 {
        upstreams.pause("mail");
        upstreams.resume("mail");
    }
    assert_eq!([next(&mut body).await, next(&mut body).await], [mail("closed"), None]);
}
