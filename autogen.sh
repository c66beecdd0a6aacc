#!/bin/sh
# Generates configure and Makefile.in in a git checkout.
set -e
cd "$(dirname "$0")"
autoreconf --install --force
