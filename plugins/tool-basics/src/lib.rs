//! Tools for the time, system information and echo.
