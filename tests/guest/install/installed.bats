#!/usr/bin/env bats
# Runs in a guest into which ptd came by "make install".

load ../common
load readme

@test "the README's lines work" {
        systemctl daemon-reload
        follow_readme
}
