use std::convert::Infallible;
use std::fmt::Write;

use futures_util::FutureExt;
use http::{Request, Response};
use http_body_util::Empty;
use seawall::{Policy, ReplayBody};
use tower::{Layer, Service, service_fn};

use crate::mock::{layer, policy};

type Body = Empty<bytes::Bytes>;

fn route(policy: &Policy, upstream: &str, method: &str, path: &str) -> Option<String> {
    policy.explain(upstream, method, path).unwrap().route
}

#[test]
fn the_upstream_decides_then_the_path_then_the_method_in_any_order() {
    let mut routes = [
        "{ name = 'all', path = '/{*rest}' }",
        "{ name = 'all posts', path = '/{*rest}', method = 'POST' }",
        "{ name = 'user', path = '/users/{id}' }",
        "{ name = 'put user', path = '/users/{id}', method = 'PUT' }",
        "{ name = 'get me', path = '/users/me', method = 'GET' }",
        "{ name = 'bot', path = '/users/bot-{id}' }",
        "{ name = 'under users', path = '/users/{*rest}' }",
        "{ name = 'any me', path = '/{kind}/me/keys' }",
        "{ name = 'on a', path = '/users/{*rest}', upstream = 'a' }",
    ];
    for _ in 0..2 {
        routes.reverse();
        let policy =
            policy(&format!("upstream.a.url = 'http://a'\nroute = [{}]", routes.join(",")));
        for (upstream, method, path, expected) in [
            ("http://b", "GET", "/users/me", "get me"),
            ("http://b", "GET", "/users/me?next=/teams", "get me"),
            ("http://b", "PUT", "/users/me", "put user"),
            ("http://b", "HEAD", "/users/me", "user"),
            ("http://b", "POST", "/users/7", "user"),
            ("http://b", "PUT", "/users/bot-7", "bot"),
            ("http://b", "GET", "/users/me/keys", "under users"),
            ("http://b", "GET", "/teams/me/keys", "any me"),
            ("http://b", "GET", "/users/", "all"),
            ("http://b", "POST", "/Users/7", "all posts"),
            ("http://a", "GET", "/users/me", "on a"),
            ("a", "GET", "/users/me", "on a"),
            ("http://a", "GET", "/teams", "all"),
        ] {
            assert_eq!(
                route(&policy, upstream, method, path).unwrap(),
                expected,
                "{method} {path}"
            );
        }
        for path in ["/", "", "*"] {
            assert_eq!(route(&policy, "http://b", "GET", path), None);
        }
    }
}

#[test]
fn a_route_without_a_name_goes_by_its_method_and_pattern() {
    let policy = policy(
        "upstream.a = {}\n\
         route = [{ path = '/u/{id}', method = 'get' }, { path = '/u/{id}', method = 'get', upstream = 'a' }, { path = '/' }]",
    );
    assert_eq!(route(&policy, "a", "GET", "/u/7").unwrap(), "GET /u/{id}");
    assert_eq!(route(&policy, "b", "PUT", "/").unwrap(), "/");
}

#[tokio::test]
async fn matching_among_a_thousand_routes_allocates_nothing() {
    let mut text = String::new();
    for index in 0..500 {
        writeln!(text, "[[route]]\npath = '/r{index}/{{a}}/{{b}}/{{c}}/{{d}}/{{e}}'").unwrap();
        writeln!(text, "[[route]]\npath = '/r{index}/x/x/x/x/y'\nmethod = 'GET'").unwrap();
    }
    let answer = |_: Request<ReplayBody<Body>>| async { Ok::<_, Infallible>(Response::new(())) };
    let mut client = layer(&text).layer(service_fn(answer));
    for path in ["/r7/x/x/x/x/y", "/r499/x/x/x/x/z", "/r3/x/x/x/x"] {
        let mut allocations = || {
            let request = Request::get(format!("http://a{path}")).body(Body::new()).unwrap();
            let call = || drop(client.call(request).now_or_never().unwrap().unwrap());
            allocation_counter::measure(call).count_total
        };
        let _first_use = allocations();
        assert_eq!(allocations(), 0, "{path}");
    }
}

/// Allocations stand in for time, which a test cannot measure.
#[test]
fn the_work_of_loading_grows_in_step_with_the_file() {
    let allocations = |count: usize| {
        let mut text = String::new();
        for index in 0..count {
            writeln!(text, "[upstream.u{index}]\nbackoff.base = '{}ms'", index + 1).unwrap();
            writeln!(text, "[[route]]\npath = '/{index}'\nbackoff.max = '1m'").unwrap();
            writeln!(text, "[[route]]\npath = '/'\nupstream = 'u{index}'").unwrap();
        }
        allocation_counter::measure(|| drop(policy(&text))).bytes_total
    };
    assert!(allocations(2000) < 12 * allocations(200));
}
