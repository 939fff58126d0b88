"""The Playprint web app and command line."""
