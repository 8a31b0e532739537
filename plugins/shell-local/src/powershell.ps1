[Console]::InputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false)
[string] $__text = $env:HARNESS_SCRIPT
$env:HARNESS_SCRIPT = $null

# Parsed alone first, so that an error names only the caller's text.
try { $null = [scriptblock]::Create($__text) }
catch { [Console]::Error.WriteLine($_.Exception.InnerException.Message); exit 1 }

# By itself PowerShell would end with 1, whatever status the last program gave.
$__text += "`n`n" + 'if (-not $?) { $host.SetShouldExit($(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 })) }'

[bool] $__ended = $false
try { <# source #>. ([scriptblock]::Create($__text)); $__ended = $true }
finally {
    # A table is held back for 300 ms, and `exit` or `throw` would lose it. Later output frees it.
    if (-not $__ended) { [Threading.Thread]::Sleep(320); '' }
}
