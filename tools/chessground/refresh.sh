#!/bin/sh
# Copy the pinned chessground's built files and licence into the Python package, so that users
# need neither Node nor a CDN. To upgrade, change the version in package.json and run this.
set -eu
cd "$(dirname "$0")"
vendor=../../chessexp/serving/web/static/vendor/chessground
package=node_modules/@lichess-org/chessground

npm install --ignore-scripts --no-audit --no-fund --omit-lockfile-registry-resolved
rm -rf "$vendor"
mkdir -p "$vendor"
cp "$package"/dist/chessground.min.js "$package"/assets/*.css "$package"/LICENSE "$vendor"
node -p "const p = require('./$package/package.json');
  p.name + ' ' + p.version + ', ' + p.license + '. Source: ' + (p.repository.url ?? p.repository)" \
  > "$vendor"/NOTICE
rm -r node_modules
