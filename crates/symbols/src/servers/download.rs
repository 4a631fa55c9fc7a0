//! One request. It runs on a thread of its own, so that a stop or a timeout need not wait for the network.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::Duration;

use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::{limits, workers};

const POLL: Duration = Duration::from_millis(50);
/// The pauses before asking a busy server again.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub enum Failure {
    NotFound,
    /// It concerns this file, and the server may have others.
    OfFile(String),
    /// The server is not asked again.
    OfServer(String),
}

enum News {
    /// The server is busy, and is asked again after this long.
    Pause(Duration),
    Length(u64),
    Bytes(Vec<u8>),
    End(Result<(), Failure>),
}

pub fn download(
    url: String,
    out: &mut File,
    patience: Option<Duration>,
    monitor: &Monitor,
) -> Result<(), Failure> {
    let (sender, news) = mpsc::sync_channel(16);
    workers::detach(move || drop(sender.send(News::End(request(&url, patience, &sender)))));
    monitor.begin("fetching symbols", 0);
    let mut received = 0;
    let mut silence = Duration::ZERO;
    let mut allowed_silence = patience;
    let too_large = || {
        Failure::OfFile(format!(
            "the file is larger than runlane's limit of {} GiB",
            limits::SYMBOL_FILE_BYTES >> 30
        ))
    };
    loop {
        monitor.reach(received).map_err(|_| Failure::OfServer("the download was stopped".to_owned()))?;
        match news.recv_timeout(POLL) {
            Ok(News::Pause(pause)) => allowed_silence = patience.map(|patience| silence + pause + patience),
            Ok(News::Length(length)) if length > limits::SYMBOL_FILE_BYTES => return Err(too_large()),
            Ok(News::Length(length)) => monitor.begin("fetching symbols", length),
            Ok(News::Bytes(_)) if received > limits::SYMBOL_FILE_BYTES => return Err(too_large()),
            Ok(News::Bytes(bytes)) => {
                out.write_all(&bytes)
                    .map_err(|error| Failure::OfServer(format!("the cache cannot be written: {error}")))?;
                received += bytes.len() as u64;
                silence = Duration::ZERO;
                allowed_silence = patience;
            }
            Ok(News::End(outcome)) => return outcome,
            Err(RecvTimeoutError::Timeout) if allowed_silence.is_none_or(|allowed| silence < allowed) => {
                silence += POLL
            }
            Err(_) => {
                return Err(Failure::OfServer(format!(
                    "it sent nothing for {} s; --symbol-timeout sets that",
                    silence.as_secs()
                )));
            }
        }
    }
}

/// As curl chooses it: by the variable for the URL's scheme, or else `ALL_PROXY`. One that cannot be used is an error,
/// since going around it could reach a network that the user keeps out of.
fn proxy_for(url: &str) -> Result<Option<ureq::Proxy>, Failure> {
    let setting = |name: &str| {
        [name.to_lowercase(), name.to_owned()]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    };
    let is_secure = url.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:"));
    let (own, other) = if is_secure { ("HTTPS_PROXY", "HTTP_PROXY") } else { ("HTTP_PROXY", "HTTPS_PROXY") };
    let Some((variable, address)) =
        [own, "ALL_PROXY"].into_iter().find_map(|name| Some((name, setting(name)?)))
    else {
        // With no variable at all, this gives Windows' own setting.
        return Ok(if setting(other).is_none() { ureq::Proxy::try_from_env() } else { None });
    };
    let unusable = |error| Failure::OfServer(format!("the proxy in {variable} cannot be used ({error})"));
    let proxy = ureq::Proxy::new(&address).map_err(unusable)?;
    // Only a proxy that ureq read from the variables knows NO_PROXY.
    let is_excepted =
        ureq::Proxy::try_from_env().zip(url.parse().ok()).is_some_and(|(any, url)| any.is_no_proxy(&url));
    Ok(if is_excepted { None } else { Some(proxy) })
}

/// Ends once no one listens to `news`.
fn request(url: &str, patience: Option<Duration>, news: &SyncSender<News>) -> Result<(), Failure> {
    // The caller gives up first. These only keep the thread from waiting for ever.
    let later = patience.map(|patience| patience * 2);
    let config = ureq::Agent::config_builder()
        .timeout_connect(later)
        .timeout_recv_response(later)
        .proxy(proxy_for(url)?)
        .user_agent("runlane");
    #[cfg(windows)]
    let config = config.tls_config(
        ureq::tls::TlsConfig::builder()
            .provider(ureq::tls::TlsProvider::NativeTls)
            .root_certs(ureq::tls::RootCerts::PlatformVerifier)
            .build(),
    );
    #[cfg(not(windows))]
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but aws-lc takes minutes to build")]
    let config = config.tls_config(
        ureq::tls::TlsConfig::builder()
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
            .build(),
    );
    let agent = config.build().new_agent();
    let mut answer = agent.get(url).call();
    for pause in RETRY_PAUSES {
        if !matches!(answer, Err(ureq::Error::StatusCode(429 | 502..=504))) {
            break;
        }
        if news.send(News::Pause(pause)).is_err() {
            break;
        }
        std::thread::sleep(pause);
        answer = agent.get(url).call();
    }
    let mut response = answer.map_err(|error| match error {
        ureq::Error::StatusCode(404 | 410) => Failure::NotFound,
        ureq::Error::StatusCode(status) => Failure::OfFile(format!("it answered with HTTP status {status}")),
        other => Failure::OfServer(other.to_string()),
    })?;
    let _ = news.send(News::Length(response.body().content_length().unwrap_or(0)));
    let mut body = response.body_mut().as_reader();
    loop {
        let mut bytes = vec![0; 64 << 10];
        let count = body
            .read(&mut bytes)
            .map_err(|error: io::Error| Failure::OfFile(format!("the download broke off: {error}")))?;
        bytes.truncate(count);
        if count == 0 || news.send(News::Bytes(bytes)).is_err() {
            return Ok(());
        }
    }
}
