"""E-mail, mailboxes and Outlook's messages."""
