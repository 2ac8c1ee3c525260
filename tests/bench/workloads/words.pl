# What Perl runs for the benchmarks: regular expressions, hashes and sorting.
use strict;
use warnings;

my %counts;
for my $i (1 .. 2000) {
    my $line = sprintf "GET /item/%d?page=%x HTTP/1.1", $i % 977, $i * $i % 313;
    $counts{ lc $_ }++ for $line =~ /(\w+)/g;
}
print join(" ", (sort { $counts{$b} <=> $counts{$a} or $a cmp $b } keys %counts)[ 0 .. 2 ]), "\n";
