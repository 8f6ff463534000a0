//! TLS to PostgreSQL, with the meanings that libpq gives `sslmode` and `sslrootcert`.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use postgres::config::SslMode;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Tls {
    pub(crate) mode: SslMode,
    checks: Checks,
    /// The system's roots serve when there is none.
    root_file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Checks {
    None,
    Issuer,
    IssuerAndName,
}

impl Tls {
    /// Returns the URL without the two parameters, which the driver does not fully know.
    pub(crate) fn take_from_url(url: &str) -> Result<(String, Self)> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut tls = Self { mode: SslMode::Prefer, checks: Checks::None, root_file: None };
        let (mut others, mut least) = (Vec::new(), Checks::None);
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslmode", mode)) => {
                    (tls.mode, tls.checks) = match mode {
                        "disable" => (SslMode::Disable, Checks::None),
                        "prefer" | "allow" => (SslMode::Prefer, Checks::None),
                        "require" => (SslMode::Require, Checks::None),
                        "verify-ca" => (SslMode::Require, Checks::Issuer),
                        "verify-full" => (SslMode::Require, Checks::IssuerAndName),
                        _ => {
                            let modes = "disable, prefer, require, verify-ca or verify-full";
                            return Err(Error::BadLocation(format!("sslmode must be {modes}")));
                        }
                    };
                }
                Some(("sslrootcert", "system")) => least = Checks::IssuerAndName,
                Some(("sslrootcert", file)) => {
                    tls.root_file = Some(percent_decode_str(file).decode_utf8_lossy().into());
                    least = Checks::Issuer;
                }
                _ => others.push(parameter),
            }
        }
        // Whoever names a root wants it checked, which a fallback to plain text would defeat.
        if least > tls.checks && tls.mode != SslMode::Disable {
            (tls.mode, tls.checks) = (SslMode::Require, least);
        }
        let url =
            if others.is_empty() { base.into() } else { format!("{base}?{}", others.join("&")) };
        Ok((url, tls))
    }

    pub(crate) fn connector(&self) -> Result<MakeRustlsConnect> {
        let provider = crypto_provider();
        let mut roots = RootCertStore::empty();
        if let Some(file) = &self.root_file {
            let certificates = CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .map_err(|error| {
                    Error::BadLocation(format!("cannot read sslrootcert {file}: {error}"))
                })?;
            roots.add_parsable_certificates(certificates);
        } else if self.checks > Checks::None {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let algorithms = provider.signature_verification_algorithms;
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::Failed(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                checks: self.checks,
                roots,
                algorithms,
            }))
            .with_no_client_auth();
        Ok(MakeRustlsConnect::new(config))
    }
}

/// The cryptography behind all of Oncebook's TLS.
#[allow(deprecated, reason = "the other provider adds minutes to a first build")]
pub fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[derive(Debug)]
struct Verifier {
    checks: Checks,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.checks >= Checks::Issuer {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks == Checks::IssuerAndName {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // The usual way refuses a certificate of version 1, which Citus makes for itself.
        let key = Certificate::from_der(certificate)
            .and_then(|parsed| parsed.tbs_certificate.subject_public_key_info.to_der())
            .map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
