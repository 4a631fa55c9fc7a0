use IO::Socket::UNIX;

my $keyring = IO::Socket::UNIX->new(Peer => "keyring.sock") or die "no keyring: $!";
for my $package (1 .. 4) {
    print $keyring "sign $package\n";
    print scalar <$keyring>;
}
