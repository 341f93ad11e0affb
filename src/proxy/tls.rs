//! Both ends of TLS for a mirror that needs a credential. The keys live only in this process's
//! memory, and only for one step.

use std::io;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, ServerConfig,
    SignatureScheme,
};

pub(crate) struct Tls {
    /// The certificate that the sandbox is told to trust.
    pub authority: CertificateDer<'static>,
    pub inward: Arc<ServerConfig>,
    outward: Arc<ClientConfig>,
}

impl Tls {
    /// Answers for `names`, and verifies the real hosts by `trusted`, which is PEM.
    pub(crate) fn new(
        names: Vec<String>,
        trusted: &[u8],
    ) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let (authority_key, key) = (KeyPair::generate()?, KeyPair::generate()?);
        let mut signer = CertificateParams::default();
        signer.distinguished_name.push(DnType::CommonName, "ocx2, for one set-up step");
        signer.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        signer.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = signer.self_signed(&authority_key)?.der().clone();
        let mut own = CertificateParams::new(names)?;
        own.distinguished_name.push(DnType::CommonName, "ocx2's proxy");
        own.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        own.use_authority_key_identifier_extension = true;
        let own = own.signed_by(&key, &Issuer::new(signer, authority_key))?.der().clone();

        #[allow(deprecated, reason = "the other provider needs a larger C build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let inward = (ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?)
        .with_no_client_auth()
        .with_single_cert(vec![own], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        let (listed, mut roots) = (certificates_in(trusted), RootCertStore::empty());
        roots.add_parsable_certificates(listed.iter().cloned());
        let by_chain =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
        let outward = (ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?)
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { listed, by_chain }))
        .with_no_client_auth();
        Ok(Self { authority, inward: inward.into(), outward: outward.into() })
    }

    pub(crate) fn connect(&self, name: &str) -> io::Result<ClientConnection> {
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        ClientConnection::new(self.outward.clone(), name).map_err(io::Error::other)
    }
}

/// The certificates in PEM text, without any key or other text that it holds.
pub(crate) fn certificates_in(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// The usual verifier refuses a self-signed certificate even if the user trusts that very one,
/// which package managers accept. This one accepts it too, for the names that it holds.
#[derive(Debug)]
struct Verifier {
    listed: Vec<CertificateDer<'static>>,
    by_chain: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        status: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.listed.iter().any(|listed| listed == own) {
            verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
            return Ok(ServerCertVerified::assertion());
        }
        self.by_chain.verify_server_cert(own, chain, name, status, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.by_chain.verify_tls12_signature(message, own, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.by_chain.verify_tls13_signature(message, own, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.by_chain.supported_verify_schemes()
    }
}
