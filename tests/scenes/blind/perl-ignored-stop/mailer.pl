use strict;
use warnings;
use IO::Socket::UNIX;

my $stopping = 0;
$SIG{TERM} = sub { $stopping = 1 };

my $listener = IO::Socket::UNIX->new(Local => 'mailer.sock', Listen => 5) or die "listen: $!";
until ($stopping) {
    my $client;
    until ($client = $listener->accept) {
        exit if $stopping && $ENV{FIXED};
    }
    print {$client} "queued\n" while <$client>;
}
