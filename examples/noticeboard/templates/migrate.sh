#!/bin/sh
# Brings the volume to the present layout. It does no harm to run it again.
set -eu
cd /var/lib/noticeboard
mkdir -p notices
# The first layout had the notices at the top.
find . -maxdepth 1 -name '*.txt' -exec mv {} notices/ ';'
[ -n "$(ls notices)" ] || echo 'Welcome to the noticeboard.' >notices/welcome.txt
chmod -R a+rX .
