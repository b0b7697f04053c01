-- Replaces the functions with which a script reaches files and programs. Returns a function that closes its files.
-- `drafts` is a Drafts object. `skip` is nil for a trusted script, and otherwise is told what was held back.

local drafts, skip, noteReading, commandsSucceed = ...

local open, output, input, lines, loadFile = io.open, io.output, io.input, io.lines, loadfile
local remove, rename = os.remove, os.rename
-- Where each of the script's files really is.
local places = setmetatable({}, { __mode = "k" })

local function isName(value)
   return type(value) == "string" or type(value) == "number"
end

local function placeOf(name, mode)
   if not isName(name) then
      return name
   end
   name = tostring(name):match("^[^\0]*")
   local place = drafts.place(name, mode)
   if place == name then
      noteReading()
   end
   return place
end

function io.open(name, mode)
   mode = mode or "r"
   if not (type(mode) == "string" and mode:find("^[rwa]%+?b*$")) then
      error("bad argument #2 to 'open' (invalid mode)", 2)
   end
   local place = placeOf(name, mode)
   local file, message, code = open(place, mode)
   if not file then
      return nil, message, code
   end
   places[file] = mode:find("[wa+]") and place or nil
   return file
end

function io.output(file)
   return output(isName(file) and assert(io.open(file, "w")) or file)
end

function io.input(file)
   return input(placeOf(file, "r"))
end

function io.lines(name, ...)
   return lines(placeOf(name, "r"), ...)
end

function loadfile(name, ...)
   return loadFile(placeOf(name, "r"), ...)
end

function os.remove(name)
   if drafts.discard(tostring(name)) then
      return true
   elseif skip then
      return skip("removing " .. name, false)
   end
   return remove(name)
end

function os.rename(old, new)
   if drafts.rename(tostring(old), tostring(new)) then
      return true
   elseif skip then
      return skip("renaming " .. old, false)
   end
   return rename(old, new)
end

local function openFiles()
   local found = {}
   for file, place in pairs(places) do
      found[file] = io.type(file) == "file" and place or nil
   end
   return found
end

local function saveDrafts()
   local unfinished = {}
   for file, place in pairs(openFiles()) do
      file:flush()
      unfinished[#unfinished + 1] = place
   end
   drafts.save(table.unpack(unfinished))
end

local function savingFirst(action)
   return function(...)
      saveDrafts()
      return action(...)
   end
end

-- lupa's Lua has no io.popen. Here a file stands in for the pipe, and closing it gives the command's status.
local function providePipes()
   local execute, methods = os.execute, getmetatable(io.stdin).__index
   local close, endings = methods.close, {}

   function io.popen(command, mode)
      local place = drafts.unused_name()
      local line = string.format("(%s\n) %s '%s'", command, mode == "w" and "<" or ">", place:gsub("'", "'\\''"))
      local outcome = mode ~= "w" and table.pack(execute(line))
      local file = assert(open(place, outcome and "r" or "w"))
      endings[file] = function()
         return table.unpack(outcome or table.pack(execute(line)), 1, 3)
      end
      places[file] = not outcome and place or nil
      return file
   end

   function methods.close(file)
      local ending = endings[file]
      if not ending then
         local outcome = table.pack(close(file))
         if places[file] then
            saveDrafts()
         end
         return table.unpack(outcome, 1, outcome.n)
      end
      endings[file] = nil
      close(file)
      return ending()
   end

   function io.close(file)
      return methods.close(file or output())
   end
end

local function holdBack()
   function os.execute(command)
      if command == nil then
         return true
      end
      skip("the command " .. command, false)
      return commandsSucceed or nil, "exit", commandsSucceed and 0 or 1
   end

   function io.popen(command, mode)
      skip("the command " .. command, mode ~= "w")
      return open(drafts.unused_name(), "w+")
   end

   function os.tmpname()
      return drafts.unused_name()
   end

   function package.loadlib(name)
      error("the C library " .. tostring(name) .. " is loaded only with --plugins", 0)
   end

   -- The third and fourth searchers load C libraries.
   local searchPath = package.searchpath
   package.searchers[4] = nil
   package.searchers[3] = function(name)
      local found = searchPath(name, package.cpath) or searchPath(name:match("^[^.]*"), package.cpath)
      return found and package.loadlib(found)
   end

   -- The rest of the debug library would lead back to the real functions.
   local getInfo = debug.getinfo
   for name in pairs(debug) do
      debug[name] = name == "traceback" and debug[name] or nil
   end
   function debug.getinfo(level, ...)
      local frame = getInfo(type(level) == "number" and level + 1 or level, ...)
      if frame then
         frame.func = nil
      end
      return frame
   end
end

if skip then
   holdBack()
else
   local execute = savingFirst(os.execute)
   function os.execute(command)
      -- lupa's Lua passes on the status of system(), which has the exit code in its second byte.
      local succeeded, ending, status = execute(command)
      return succeeded, ending, status and (status > 255 and status >> 8 or status)
   end
   providePipes()
   package.searchers[2] = savingFirst(package.searchers[2])
end

return function()
   for file in pairs(openFiles()) do
      file:close()
   end
   -- This closes the files that the script has let go of.
   collectgarbage()
end
