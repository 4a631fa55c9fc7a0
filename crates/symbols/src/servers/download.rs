//! Downloads one file. The request runs on a thread of its own, so that a stop or a timeout need not wait for the
//! network.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::Duration;

use runlane_trace::base::monitor::Monitor;
use runlane_trace::base::{limits, workers};

/// How often a waiting download checks whether it was stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The pauses before asking a busy server again.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const READ_BYTES: usize = 64 << 10;
/// How many updates the request's thread may be ahead of the writing.
const UPDATES_AHEAD: usize = 16;

pub enum DownloadError {
    /// The server does not have the file.
    NotFound,
    /// This file could not be had, but the server may have others.
    File(String),
    /// The failure would recur, so the server is not asked again.
    Server(String),
}

/// What the request's thread reports.
enum Update {
    /// The server is busy, and is asked again after this long.
    Pause(Duration),
    /// The file's length, or 0 if the server does not give it.
    Length(u64),
    Bytes(Vec<u8>),
    End(Result<(), DownloadError>),
}

/// Writes the file at `url` to `out`. Gives up when the server has sent nothing for `timeout`.
pub fn download(
    url: String,
    out: &mut File,
    timeout: Option<Duration>,
    monitor: &Monitor,
) -> Result<(), DownloadError> {
    let (sender, updates) = mpsc::sync_channel(UPDATES_AHEAD);
    workers::detach(move || {
        let outcome = request(&url, timeout, &sender);
        let _ = sender.send(Update::End(outcome));
    });
    let unknown_length = 0;
    monitor.begin("fetching symbols", unknown_length);
    let mut received = 0;
    let mut silence = Duration::ZERO;
    let mut allowed_silence = timeout;
    let too_large = || {
        DownloadError::File(format!(
            "the file is larger than runlane's limit of {} GiB",
            limits::SYMBOL_FILE_BYTES >> 30
        ))
    };
    loop {
        monitor
            .advance_to(received)
            .map_err(|_| DownloadError::Server("the download was stopped".to_owned()))?;
        match updates.recv_timeout(POLL_INTERVAL) {
            Ok(Update::Pause(pause)) => allowed_silence = timeout.map(|timeout| silence + pause + timeout),
            Ok(Update::Length(length)) if length > limits::SYMBOL_FILE_BYTES => return Err(too_large()),
            Ok(Update::Length(length)) => monitor.begin("fetching symbols", length),
            Ok(Update::Bytes(_)) if received > limits::SYMBOL_FILE_BYTES => return Err(too_large()),
            Ok(Update::Bytes(bytes)) => {
                out.write_all(&bytes).map_err(|error| {
                    DownloadError::Server(format!("the cache cannot be written: {error}"))
                })?;
                received += bytes.len() as u64;
                silence = Duration::ZERO;
                allowed_silence = timeout;
            }
            Ok(Update::End(outcome)) => return outcome,
            Err(RecvTimeoutError::Timeout) if allowed_silence.is_none_or(|allowed| silence < allowed) => {
                silence += POLL_INTERVAL
            }
            Err(_) => {
                return Err(DownloadError::Server(format!(
                    "it sent nothing for {} s; --symbol-timeout sets that",
                    silence.as_secs()
                )));
            }
        }
    }
}

/// The proxy for `url`, chosen as curl does: by the variable for the URL's scheme, or else by `ALL_PROXY`. A proxy that
/// cannot be used is an error, since going around it could reach a network that the user means to avoid.
fn proxy_for(url: &str) -> Result<Option<ureq::Proxy>, DownloadError> {
    let setting = |name: &str| {
        [name.to_lowercase(), name.to_owned()]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    };
    let is_secure = url.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:"));
    let (this_scheme, other_scheme) =
        if is_secure { ("HTTPS_PROXY", "HTTP_PROXY") } else { ("HTTP_PROXY", "HTTPS_PROXY") };
    let Some((variable, address)) =
        [this_scheme, "ALL_PROXY"].into_iter().find_map(|name| Some((name, setting(name)?)))
    else {
        // With no variable at all, ureq gives Windows' own setting.
        return Ok(if setting(other_scheme).is_none() { ureq::Proxy::try_from_env() } else { None });
    };
    let unusable = |error| DownloadError::Server(format!("the proxy in {variable} cannot be used ({error})"));
    let proxy = ureq::Proxy::new(&address).map_err(unusable)?;
    // Only a proxy that ureq read from the variables knows NO_PROXY.
    let is_excepted = match (ureq::Proxy::try_from_env(), url.parse::<ureq::http::Uri>()) {
        (Some(from_environment), Ok(uri)) => from_environment.is_no_proxy(&uri),
        _ => false,
    };
    Ok(if is_excepted { None } else { Some(proxy) })
}

/// Makes the request, and sends the answer to `updates`. Ends early once nobody receives them.
fn request(url: &str, timeout: Option<Duration>, updates: &SyncSender<Update>) -> Result<(), DownloadError> {
    // The caller gives up first. These timeouts only keep this thread from waiting for ever.
    let backstop = timeout.map(|timeout| timeout * 2);
    let config = ureq::Agent::config_builder()
        .timeout_connect(backstop)
        .timeout_recv_response(backstop)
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
        let is_server_busy = matches!(answer, Err(ureq::Error::StatusCode(429 | 502..=504)));
        if !is_server_busy {
            break;
        }
        if updates.send(Update::Pause(pause)).is_err() {
            break;
        }
        std::thread::sleep(pause);
        answer = agent.get(url).call();
    }
    let mut response = answer.map_err(|error| match error {
        ureq::Error::StatusCode(404 | 410) => DownloadError::NotFound,
        ureq::Error::StatusCode(status) => {
            DownloadError::File(format!("it answered with HTTP status {status}"))
        }
        other => DownloadError::Server(other.to_string()),
    })?;
    let _ = updates.send(Update::Length(response.body().content_length().unwrap_or(0)));
    let mut body = response.body_mut().as_reader();
    loop {
        let mut bytes = vec![0; READ_BYTES];
        let count = body
            .read(&mut bytes)
            .map_err(|error: io::Error| DownloadError::File(format!("the download broke off: {error}")))?;
        bytes.truncate(count);
        if count == 0 || updates.send(Update::Bytes(bytes)).is_err() {
            return Ok(());
        }
    }
}
