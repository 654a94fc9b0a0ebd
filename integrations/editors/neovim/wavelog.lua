-- Copy this into ~/.config/nvim/plugin/. It needs Neovim 0.10, and `wavelog` on the path.
vim.filetype.add({ extension = { rules = "wavelog", mir = "mir" } })

vim.api.nvim_create_autocmd("FileType", {
  pattern = { "wavelog", "mir" },
  callback = function(event)
    vim.bo[event.buf].commentstring = event.match == "mir" and "; %s" or "// %s"
    vim.lsp.start({
      name = "wavelog",
      cmd = { "wavelog", "lsp" },
      root_dir = vim.fs.root(event.buf, ".git"),
      -- init_options = { cpu = "gfx942", rules = { "mine.rules" } },
    })
    vim.lsp.inlay_hint.enable(true, { bufnr = event.buf })
  end,
})
