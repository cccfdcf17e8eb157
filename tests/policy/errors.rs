use seawall::{Policy, PolicyError, Route, SeawallLayer, UpstreamPolicy};

#[track_caller]
fn refused(text: &str, line: usize, key: &str, expected: &str) -> PolicyError {
    let error = Policy::from_toml(text).expect_err(text);
    assert_eq!((error.line(), error.key()), (Some(line), key), "{error}");
    assert!(error.to_string().contains(expected), "{error}");
    error
}

#[test]
fn a_message_has_the_line_the_place_the_key_and_what_was_expected() {
    let error =
        Policy::from_toml("[[route]]\nname = 'charge'\npath = '/'\ndeadline = 2").unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"line 4: route `charge`: `deadline` must be a duration with a unit, such as "500ms" or "1.5s", or "off", but is 2"#
    );
}

#[test]
fn bad_options_are_named() {
    for (option, key, expected) in [
        ("max_atempts = 3", "max_atempts", "unknown key: expected one of `preset`, `max_attempts`"),
        ("backoff = { bse = '1s' }", "backoff.bse", "one of `kind`, `base`"),
        ("'backoff.base' = '1s'", "backoff.base", "unknown key"),
        ("backoff = 'fixed'", "backoff", "a table with any of kind, base"),
        ("backoff.kind = 'cubic'", "backoff.kind", r#""linear""#),
        ("backoff.max = 'off'", "backoff.max", r#"or "auto""#),
        ("backoff.jitter = 0.2", "backoff.jitter", "{ proportional = 0.2 }"),
        ("backoff.jitter.proportional = 2", "backoff.jitter", "from 0.0 to 1.0"),
        ("max_attempts = 0", "max_attempts", "at least 1"),
        ("max_attempts = -1", "max_attempts", "whole number"),
        ("max_attempts = 2.5", "max_attempts", "whole number"),
        ("max_attempts = 'three'", "max_attempts", "whole number"),
        ("max_attempts =\u{a0}3", "max_attempts", "U+00A0"),
        ("repeat = “always”", "repeat", "U+201C"),
        ("budget.ratio = '5%'", "budget.ratio", "such as 2 or 0.05"),
        ("max_attempts = 5000000000", "max_attempts", "at most 4294967295"),
        ("deadline = '500'", "deadline", "with a unit"),
        ("deadline = '1,5s'", "deadline", "1.5s"),
        ("deadline = '0s'", "deadline", "longer than zero"),
        ("deadline = '1M'", "deadline", "at most 30 days"),
        ("deadline = '18446744073709551615s1000ms'", "deadline", "a duration"),
        ("deadline = 2s", "deadline", "must be quoted"),
        ("backoff = { base = 2s }", "base", "must be quoted"),
        ("hedge = true", "hedge", r#"or "p95", or "off""#),
        ("repeat = 'never'", "repeat", r#""if-unsent""#),
        ("preset = 'fast'", "preset", r#""interactive", "background""#),
        ("retry_statuses = [200]", "retry_statuses", "from 400 to 599"),
        ("retry_statuses = ['5xx']", "retry_statuses", "such as [429, 503]"),
        ("retry_codes = ['UNAVAILBLE']", "retry_codes", "UNAVAILBLE"),
        ("retry_codes = [17]", "retry_codes", "from 1 to 16"),
        ("budget.ratio = nan", "budget.ratio", "from 0.0"),
        ("breaker.failure_rate.threshold = 0.5", "breaker.failure_rate", "`min_calls`"),
        ("url = 'https://a.example'", "url", "unknown key"),
    ] {
        refused(&format!("[default]\nthrottle = true\n{option}\n"), 3, key, expected);
    }
}

#[test]
fn a_fault_is_on_its_own_line_within_a_table_or_a_list() {
    let rate = "[default.breaker.failure_rate]\nwindow = '1s'\nthreshold = 50\nmin_calls = 1";
    refused(rate, 3, "breaker.failure_rate.threshold", "to 1.0");
    refused("[default]\r\nretry_codes = [\r\n'ABORTED',\r\n'OK']", 4, "retry_codes", "'OK'");
    refused("[default]\nseed = 1\nseed = 2", 3, "seed", "duplicate");
}

#[test]
fn a_misshapen_file_says_what_goes_where() {
    refused("\nmax_attempts = 3", 2, "max_attempts", "under [default]");
    refused("[defaults]", 1, "defaults", "`default`, `upstream`, `route`");
    refused("[route]\npath = '/'", 1, "route", "[[route]]");
    refused("[[upstream]]\nname = 'a'", 1, "upstream", "[upstream.NAME]");
    refused("[upstream]\nurl = 'http://a'", 2, "upstream.url", "[upstream.NAME]");
    refused("[upstream.api.example]", 1, "example", "unknown key");
    refused("\n[[route]]\nname = 'a'", 2, "path", "is missing");
    refused("[default", 1, "", "not valid TOML");
    refused("[[route]]\npath = '/'\npause_after = 3", 3, "pause_after", "or an upstream");
    refused("[upstream.a]\nseed = 3", 2, "seed", "the whole stack");
}

#[test]
fn a_clash_between_levels_blames_the_narrower_one() {
    let file = "[default]\nbackoff.max = '1s'\n[upstream.a]\nbackoff.base = '2s'";
    refused(file, 4, "backoff.base", "at most `backoff.max` (1s), but is 2s");
    for (upstream, route, key) in [
        ("backoff.base = '2s'", "backoff.max = '1s'", "backoff.max"),
        ("backoff.max = '1s'", "backoff.base = '2s'", "backoff.base"),
        ("breaker.min_open = '2s'", "breaker.max_open = '1s'", "breaker.max_open"),
        ("breaker.max_open = '1s'", "breaker.min_open = '2s'", "breaker.min_open"),
    ] {
        let file = format!(
            "[upstream.a]\n[upstream.b]\n{upstream}\n\
             [upstream.c]\nbackoff = {{ kind = 'immediate', base = '9s', max = '1ms' }}\n\
             [[route]]\npath = '/'\n{route}"
        );
        refused(&file, 8, key, "route `/` on upstream `b`");
        assert_eq!(Policy::from_toml(&format!("{file}\nupstream = 'a'")).err(), None);
    }
}

#[test]
fn a_pattern_that_could_never_match_is_refused() {
    let deep = "/a".repeat(65);
    for (path, expected) in [
        ("/users/:id", "as `{name}`"),
        ("/users/<id>", "as `{name}`"),
        ("/files/*rest", "`{*name}`"),
        ("/v1*", "`{*name}`"),
        ("users", "start with `/`"),
        ("/search?q={q}", "query"),
        ("https://a.example/users", "not a URL"),
        ("/{*rest}/more", "only at its end"),
        ("/{id}.json", "ends its segment"),
        ("/{id:[0-9]+}", "plain"),
        ("/{}", "plain"),
        ("/{id", "plain"),
        ("/id}", "plain"),
        ("/my file", "percent-encode"),
        ("/café", "percent-encode"),
        (&deep, "64 segments"),
    ] {
        refused(&format!("[[route]]\nname = 'a'\npath = '{path}'"), 3, "path", expected);
    }
}

#[test]
fn routes_that_clash_or_lead_nowhere_are_refused() {
    let second = |route| format!("[[route]]\nname = 'a'\npath = '/u/{{id}}'\n[[route]]\n{route}");
    refused(&second("path = '/u/{name}'"), 5, "path", "conflicts with route `a`");
    refused(&second("path = '/'\nname = 'a'"), 6, "name", "another route");
    refused(&second("path = '/'\nname = 'default'"), 6, "name", "match no route");
    refused(&second("path = '/'\nname = \"a\\nb\""), 6, "name", r"route `a\nb`");
    refused(&second("path = '/'\nupstream = 'x'\n[upstream.y]"), 6, "upstream", "(`y`)");
    for method in ["POTS", "GET, PUT", "*", ""] {
        let file = format!("[[route]]\npath = '/'\nmethod = '{method}'");
        refused(&file, 3, "method", "one HTTP method");
    }
}

#[test]
fn a_url_must_be_an_origin_and_is_never_repeated() {
    for (url, expected) in [
        ("secret.example", "`https://`"),
        ("htps://secret.example", "`https://`"),
        ("https://secret.example/v1", "a path"),
        ("https://a.example?key=secret", "a query"),
        ("https://me:secret@a.example", "credentials"),
        ("https://secret.example:99999", "port"),
        ("https://*.secret.example", "host"),
        ("https://", "host"),
    ] {
        let error = refused(&format!("[upstream.a]\nurl = '{url}'"), 2, "url", expected);
        assert!(!error.to_string().contains("secret"), "{error}");
    }
    for file in ["[upstream.'http://me:secret@a']", "[upstream.a]\nurl = http://me:secret@a"] {
        assert!(!Policy::from_toml(file).unwrap_err().to_string().contains("secret"));
    }
    let twice = "[upstream.a]\nurl = 'http://[::1]'\n[upstream.b]\nurl = 'HTTP://[::1]:80/'";
    refused(twice, 4, "url", "that of upstream `a`");
}

#[test]
fn the_builder_is_held_to_the_same_rules() {
    let key = |policy| SeawallLayer::new(policy).unwrap_err().key().to_owned();
    let upstream = || UpstreamPolicy::new("a", Policy::new());
    assert_eq!(key(Policy::new().route(Route::new("/:id", Policy::new()).name("a"))), "path");
    assert_eq!(key(Policy::new().upstream(upstream().url("a.example"))), "url");
    assert_eq!(key(Policy::new().upstream(upstream()).upstream(upstream())), "name");
}

#[test]
fn an_error_from_a_file_names_the_path() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.toml");
    let check = |expected: &str| {
        let message = Policy::from_file(&path).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{}: {expected}", path.display())), "{message}");
    };
    check("cannot be read");
    for empty in ["", "\n", "\u{feff}\r\n"] {
        std::fs::write(&path, empty).unwrap();
        check("is empty");
    }
    std::fs::write(&path, "[default]\nmax_attempts = 0").unwrap();
    check("line 2: `max_attempts`");
    std::fs::write(&path, b"[default]\n# caf\xe9").unwrap();
    check("line 2: is not UTF-8");
    std::fs::File::create(&path).unwrap().set_len(1 << 32).unwrap();
    check("a policy must be at most 1 MiB");
}

#[test]
fn no_damage_to_a_file_causes_a_panic_or_an_error_without_a_line() {
    let whole = include_str!("../../examples/policy.toml");
    let whole: String =
        whole.lines().filter(|line| !line.starts_with('#')).flat_map(|it| [it, "\n"]).collect();
    for at in 0..whole.len() {
        let (before, after) = whole.split_at(at);
        for damaged in
            [before.to_owned(), format!("{before}{}", &after[1..]), format!("{before}é{after}")]
        {
            assert!(Policy::from_toml(&damaged).err().is_none_or(|it| it.line().is_some()));
        }
    }
}

#[test]
fn an_unknown_key_suggests_only_what_may_stand_there() {
    let message =
        Policy::from_toml("[[route]]\npath = '/'\nmax_retries = 2").unwrap_err().to_string();
    assert!(message.contains("`max_attempts`") && !message.contains("`seed`"), "{message}");
}
