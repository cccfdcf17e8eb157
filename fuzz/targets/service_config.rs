//! A gRPC service config.

#![no_main]

libfuzzer_sys::fuzz_target!(|json: &str| {
    let shop = seawall::UpstreamPolicy::new("shop", seawall::Policy::new()).url("http://shop");
    let policy = seawall::Policy::new().upstream(shop);
    seawall_fuzz::try_policy(policy.grpc_service_config("shop", json));
});
