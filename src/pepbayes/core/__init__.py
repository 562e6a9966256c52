"""What every layer uses: arrays, checks, files, compiling, parallel work and linear algebra."""
