-- Returns a function that runs a user's script as the `lua` program would, but with petapy's PVModule and with
-- its printing sent to a file. That returns paramsFileString, or nil, a message and the script's line.

local printedPath, moduleSource = ...

local getInfo, setHook = debug.getinfo, debug.sethook
python, package.loaded.python = nil, nil

local printed = assert(io.open(printedPath, "wb"))
io.output(printed)
io.stdout = printed

function print(...)
   local words = table.pack(...)
   for index = 1, words.n do
      words[index] = tostring(words[index])
   end
   printed:write(table.concat(words, "\t"), "\n")
end

local finished = {}
function os.exit(status)
   error((status == nil or status == true or status == 0) and finished or "the script exited with a failure", 0)
end

-- Scripts build the module's path from this variable, which is unset where PetaVision is not installed.
local getenv = os.getenv
function os.getenv(name)
   return getenv(name) or (name == "PV_SOURCEDIR" and "." or nil)
end

-- Names that scripts for Lua 5.2 use.
unpack = unpack or table.unpack
math.pow = math.pow or function(base, exponent) return base ^ exponent end

local loadModule = assert(load(moduleSource, "=PVModule"))

local function findModules(folder)
   table.insert(package.searchers, 1, function(name)
      if name:find("%f[%w]PVModule$") then
         return loadModule
      end
   end)
   table.insert(package.searchers, function(name)
      if name == "PVSubnets" then
         error("PVSubnets is not provided: nearly all the groups that it makes are retired from PetaVision", 0)
      end
      local found = package.searchpath(name, folder .. "/?.lua")
      return found and assert(loadfile(found)), found
   end)

   function dofile(name)
      if name and name:find("%f[%w]PVModule%.lua$") then
         return loadModule()
      end
      local here = not name or io.open(name)
      if io.type(here) then
         here:close()
      end
      return assert(loadfile((here or name:find("^/")) and name or folder .. "/" .. name))()
   end
end

-- Lua starts most messages with the file and line, which petapy gives in its own way.
local function described(message, chunkName, line)
   local prefix = getInfo(load("", chunkName), "S").short_src .. ":"
   local position, rest = message:match("^(%d+): (.*)", #prefix + 1)
   if position and message:sub(1, #prefix) == prefix then
      return { message = rest, line = math.tointeger(position + 0) }
   end
   return { message = message, line = line }
end

local function locator(chunkName)
   return function(failure)
      -- Userdata is a Python exception, such as that of Ctrl-C.
      if failure == finished or type(failure) == "userdata" then
         return failure
      end
      local level = 2
      local frame = getInfo(level, "Sl")
      while frame and frame.source ~= chunkName do
         level = level + 1
         frame = getInfo(level, "Sl")
      end
      return described(tostring(failure), chunkName, frame and frame.currentline or 0)
   end
end

return function(source, keepGoing, closeFiles, path, folder, ...)
   findModules(folder)
   arg = { [0] = path, ... }
   local chunkName = "@" .. path
   local script, syntaxError = load(source, chunkName, "t")
   if not script then
      local failure = described(syntaxError, chunkName, 0)
      return nil, failure.message, failure.line
   end
   -- Calling Python now and then lets it see Ctrl-C and a script that prints without end.
   setHook(function()
      if not keepGoing() then
         error("the script was stopped", 0)
      end
   end, "", 100000)
   local succeeded, failure = xpcall(script, locator(chunkName), ...)
   setHook()
   closeFiles()
   if io.type(printed) == "file" then
      printed:close()
   end
   if succeeded or failure == finished then
      local text = rawget(_G, "paramsFileString")
      if text ~= nil and type(text) ~= "string" then
         return nil, "paramsFileString must be a string", 0
      end
      return text, nil, 0
   elseif type(failure) == "userdata" then
      error(failure)
   elseif type(failure) == "table" then
      return nil, failure.message, failure.line
   end
   return nil, tostring(failure), 0
end
